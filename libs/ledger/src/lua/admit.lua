-- Stores an event, unless it or one of its resources has been stored since they were looked up.
local event = key('event', args.event)
if call('EXISTS', event) == 1 then
  return false
end
for _, resource in ipairs(args.resources) do
  if not unchanged(call('GET', key('resource', resource.key)), resource.expected)
    or call('SCARD', key('holders', resource.key)) ~= resource.holders then
    return false
  end
end

for _, resource in ipairs(args.resources) do
  if resource.head then
    call('SET', key('resource', resource.key), resource.head)
  end
end

for _, stack in ipairs(args.stacks) do
  for resource, entry in pairs(stack.entries) do
    call('HSET', key('desired', stack.work), resource, entry)
    if not args.dry_run then
      call('SADD', key('holders', resource), stack.work)
    end
  end
  if not args.dry_run then
    call('SADD', key('stacks'), stack.work)
    enlist(stack.work, stack.indexes)
  end
  call('HSET', key('waiters', stack.work), args.event, stack.waiter)
  raise(stack.work, args.settle)
end

call('HSET', event, 'accepted', args.accepted, 'open', #args.stacks)
if args.address then
  call('HSET', event, 'to', args.address)
end
if #args.stacks == 0 then
  call('PEXPIRE', event, args.keep)
end
return true
