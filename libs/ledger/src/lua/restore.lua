-- Stores what a manifest knew better, unless the ledger has changed since the two were compared.
local desired = key('desired', args.stack)
for _, resource in ipairs(args.resources) do
  if not unchanged(call('GET', key('resource', resource.key)), resource.expected_head)
    or not unchanged(call('HGET', desired, resource.key), resource.expected_entry) then
    return false
  end
end

call('SADD', key('stacks'), args.stack)
for _, resource in ipairs(args.resources) do
  call('SET', key('resource', resource.key), resource.head)
  if resource.entry then
    call('HSET', desired, resource.key, resource.entry)
    call('SADD', key('holders', resource.key), args.stack)
  end
end
if args.due then
  raise(args.stack)
end
return true
