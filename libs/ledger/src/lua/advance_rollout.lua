-- Makes a rollout's next transition, unless it or one of its resources has changed since they were read.
if not unchanged(call('HGET', key('rollouts'), args.event), args.expected) then
  return false
end
for resource, head in pairs(args.heads) do
  if not unchanged(call('GET', key('resource', resource)), head) then
    return false
  end
end

local event = key('event', args.event)
call('HINCRBY', event, 'open', args.reopened)
for _, part in ipairs(args.parts) do
  call('HDEL', event, 'answer:' .. part.work)
  store_part(args.event, part, nil, true)
end
for _, stack in ipairs(args.unreached) do
  reply(args.event, args.event_id, stack, args.result)
  if not args.rollout then
    count_final_result(args.event, args.result.keep_event)
  end
end

if args.rollout then
  call('HSET', key('rollouts'), args.event, args.rollout)
else
  call('HDEL', key('rollouts'), args.event)
  call('DEL', key('staged', args.event))
end
set_stop('*', 'rollout ' .. args.event, args.halt, not args.rollout and args.keep_halt or nil)
add_to_history(args.audit)
return true
