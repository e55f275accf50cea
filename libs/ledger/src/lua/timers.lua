-- Makes stacks due whose time has come. The timer is only put off, until a run sets it anew.
for _, stack in ipairs(call('ZRANGEBYSCORE', key('timers'), '-inf', now, 'LIMIT', 0, args.batch)) do
  call('ZADD', key('timers'), now + args.again, stack)
  raise(stack)
end
return true
