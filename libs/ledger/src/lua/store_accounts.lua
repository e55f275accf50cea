-- Stores the fleet's list of accounts, unless it has changed since it was read.
local was_set_aside = store_accounts()
if was_set_aside then
  update_stacks(was_set_aside)
end
return was_set_aside and true
