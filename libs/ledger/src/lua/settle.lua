-- Notes which versions a run has found to be applied, and what its stack's objects are known by.
-- Returns the resources that have a newer version by now, and whose applied entry is not stored.
local work, active = args.work, key('active', args.work)
if not has_lease(work, args.run) then
  return {}
end
local overtaken = {}
for resource, stamp in pairs(args.applied) do
  local desired = call('HGET', key('desired', work), resource)
  if not desired or stamp_of(desired) == stamp then
    call('HDEL', active, resource)
  elseif stamp_of(call('HGET', active, resource)) ~= stamp then
    if args.entries[resource] then
      call('HSET', active, resource, args.entries[resource])
    else
      overtaken[#overtaken + 1] = resource
    end
  end
end
if args.objects == '[]' then
  call('DEL', key('objects', work))
elseif args.objects then
  call('SET', key('objects', work), args.objects)
end
return overtaken
