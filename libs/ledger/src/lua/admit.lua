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
-- Redis may have lost some of what was staged.
for _, staged in pairs(args.staged) do
  if call('HLEN', staged.key) ~= staged.fields then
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
for _, rollout in ipairs(args.overtaken) do
  call('ZADD', key('rollouts_due'), 'XX', 0, rollout)
end

open_event(args.receipt)
for _, part in ipairs(args.parts) do
  store_part(args.event, part, args.settle)
end
for family, staged in pairs(args.staged) do
  call('RENAME', staged.key, key(family, args.event))
  call('PERSIST', key(family, args.event))
  call('SADD', key('delivering'), args.event)
end
if args.rollout then
  store_rollout(args.event, args.rollout, args.accounts)
  call('HSET', key('event', args.event), 'waves', args.waves)
end
add_to_history(args.audit)
return true
