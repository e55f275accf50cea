-- Stores decisions on plans that a change's stacks have yet to make: see groups.lua.
local change = key('event', args.change)
if call('EXISTS', change) == 1 then
  for name, decision in pairs(args.decisions) do
    decision.expires = now + args.keep
    call('HSET', change, 'decision:' .. name, cjson.encode(decision))
  end
end
return true
