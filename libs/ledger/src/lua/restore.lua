-- Stores what a manifest knew better, unless the ledger has changed since the two were compared.
local desired = key('desired', args.stack)
for _, resource in ipairs(args.resources) do
  if not unchanged(call('GET', key('resource', resource.key)), resource.expected_head)
    or not unchanged(call('HGET', desired, resource.key), resource.expected_entry) then
    return false
  end
end

for _, resource in ipairs(args.resources) do
  call('SET', key('resource', resource.key), resource.head)
  if resource.entry then
    store_entry(args.stack, resource.key, resource.entry, resource.drift)
  end
end
for _, stack in ipairs(args.former_names) do
  remove_stack_if_unused(stack)
end

-- A deleted stack has left only tombstones, and does not come back.
if call('EXISTS', desired) == 0 and not args.unsettled then
  return true
end
add_stack(args.stack, args.indexes)
if args.wake_at then
  call('ZADD', key('timers'), 'LT', args.wake_at, args.stack)
end
-- A manifest is unsettled during any apply, which is no reason for another run.
if args.changed or (args.unsettled and not call('ZSCORE', key('leased'), args.stack)) then
  enqueue(args.stack)
end
return true
