-- Makes a rollout's next transition, unless the rollout has changed since it was read.
if not unchanged(call('HGET', key('rollouts'), args.event), args.expected) then
  return false
end

local event = key('event', args.event)
call('HINCRBY', event, 'open', args.reopened)
if args.part then
  open_event(args.part)
  call('HSET', key('event', args.part.event), 'part_of', args.event)
end
for _, stack in ipairs(args.awaited) do
  call('HDEL', event, 'answer:' .. stack)
end
for field, delivery in pairs(args.deliveries) do
  call('HSET', key('undelivered', args.event), field, delivery)
end
for _, stack in ipairs(args.told) do
  reply(args.event, args.event_id, stack, args.result)
  if not args.rollout then
    count_final_result(args.event, args.result.keep_event)
  end
end

store_rollout(args.event, args.rollout, args.accounts)
for _, own in ipairs(args.events) do
  expire_if_ended(own, args.keep_event)
end
call(args.is_still and 'SADD' or 'SREM', key('still_rollouts'), args.event)
call('SADD', key('delivering'), args.event)
-- An abandoned rollout's stop stays for good, or its set would send the change again.
set_stop('*', 'rollout ' .. args.event, args.halt)
add_to_history(args.audit)
return true
