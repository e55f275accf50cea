-- Enqueues the stacks whose timers have run out. Each timer fires again until a run resets it.
for _, stack in ipairs(call('ZRANGEBYSCORE', key('timers'), '-inf', now, 'LIMIT', 0, args.batch)) do
  call('ZADD', key('timers'), now + args.again, stack)
  enqueue(stack)
end
return true
