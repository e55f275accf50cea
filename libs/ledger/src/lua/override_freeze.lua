-- Lets through the versions that a freeze is holding now, and returns their stacks.
local overridden = {}
for _, work in ipairs(args.stacks) do
  local frozen = call('HGET', key('work', work), 'frozen')
  if frozen then
    call('HSET', key('work', work), 'thawed', now, 'overridden', frozen)
    enqueue(work)
    overridden[#overridden + 1] = work
  end
end
if #overridden > 0 then
  add_to_history(args.audit)
end
return overridden
