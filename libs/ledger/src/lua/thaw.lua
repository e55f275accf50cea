-- Lets the next run of each stack that a freeze is holding go ahead, and gives those stacks.
local thawed = {}
for _, work in ipairs(args.stacks) do
  if call('HEXISTS', key('work', work), 'frozen') == 1 then
    call('HSET', key('work', work), 'thawed', now)
    raise(work)
    thawed[#thawed + 1] = work
  end
end
if #thawed > 0 then
  record(args.deeds)
end
return thawed
