-- Stores an event, unless it or one of its resources has been stored since they were looked up.
if call('EXISTS', key('event', args.event)) == 1 then
  return false
end
for _, resource in ipairs(args.resources) do
  if not unchanged(call('GET', key('resource', resource.key)), resource.expected)
    or call('SCARD', key('holders', resource.key)) ~= resource.holders then
    return false
  end
end
if not write_durable(args.durable) then
  return false
end

for _, resource in ipairs(args.resources) do
  if resource.head then
    call('SET', key('resource', resource.key), resource.head)
  end
end

for _, part in ipairs(args.parts) do
  store_part(args.event, part, args.settle)
end
if args.rollout then
  call('HSET', key('rollouts'), args.event, args.rollout)
  for stack, entries in pairs(args.staged) do
    call('HSET', key('staged', args.event), stack, entries)
  end
end
add_to_history(args.audit)
open_event(args.receipt)
return true
