-- Queues a stack's scheduled checks and sets its timer, unless either has changed since it was read.
local state = key('work', args.stack)
if not unchanged(call('HGET', state, 'drift_edition'), args.version) then
  return false
end
-- Format 1 kept a stack after its last resource was deleted.
local verdict = call('HGET', state, 'verdict')
local status = verdict and cjson.decode(verdict).status
local is_deleted = call('EXISTS', key('desired', args.stack)) == 0
  and (not status or status == 'applied' or status == 'unchanged')
if is_deleted and remove_stack_if_unused(args.stack) then
  return true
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
