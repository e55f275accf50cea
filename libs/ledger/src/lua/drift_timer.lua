-- Queues a stack's scheduled checks and sets its timer, unless either has changed since it was read.
local state = key('work', args.stack)
if not unchanged(call('HGET', state, 'drift_edition'), args.edition) then
  return false
end
call('HINCRBY', state, 'drift_edition', 1)
for id, waiter in pairs(args.checks) do
  call('HSET', key('waiters', args.stack), id, waiter)
  call('ZADD', key('checks'), 'NX', now, args.stack)
end
if args.next then
  call('HSET', state, 'drift_at', args.next)
  call('ZADD', key('drift_timers'), args.next, args.stack)
else
  call('HDEL', state, 'drift_at')
  call('ZREM', key('drift_timers'), args.stack)
end
return true
