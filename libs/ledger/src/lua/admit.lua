-- Stores an event, unless it or one of its resources has been stored since they were looked up.
if call('EXISTS', key('event', args.event)) == 1 then
  return false
end
for _, batch in ipairs(args.resources) do
  for index, head in ipairs(call('MGET', unpack(batch.heads))) do
    if (head or '') ~= batch.expected[index] then
      return false
    end
  end
  if #batch.unheld > 0 and call('EXISTS', unpack(batch.unheld)) > 0 then
    return false
  end
  for holders, count in pairs(batch.held) do
    if call('SCARD', holders) ~= count then
      return false
    end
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

for _, batch in ipairs(args.resources) do
  if #batch.writes > 0 then
    call('MSET', unpack(batch.writes))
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
