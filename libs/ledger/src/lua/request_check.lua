-- Queues a check of some stacks, ahead of the scheduled ones. A check of one stack starts now.
if call('EXISTS', key('event', args.receipt.event)) == 1 then
  return false
end
open_event(args.receipt)
for _, work in ipairs(args.stacks) do
  call('HSET', key('waiters', work), args.receipt.event, args.waiter)
  call('ZADD', key('checks'), 0, work)
  if #args.stacks == 1 and is_idle(work) and call('SISMEMBER', key('parked'), work) == 0 then
    start_check(work)
  elseif not skip_if_set_aside(work) then
    reply_if_paused(work)
  end
end
add_to_history(args.audit)
return true
