-- Returns those of a stack's entries that contain one of some texts, as resource key and entry in turn.
local found, all = {}, call('HGETALL', key('desired', args.stack))
for index = 1, #all, 2 do
  for _, text in ipairs(args.texts) do
    if all[index + 1]:find(text, 1, true) then
      found[#found + 1] = all[index]
      found[#found + 1] = all[index + 1]
      break
    end
  end
end
return found
