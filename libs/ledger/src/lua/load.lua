-- Returns how much work waits for a worker, how long the oldest has waited, and how much is running.
local offered, leased = call('ZRANGE', key('offered'), 0, -1), call('ZRANGE', key('leased'), 0, -1)
local backlog, oldest, accounts = 0, now, {}

local function is_paused(scope)
  return call('HEXISTS', key('pauses'), scope) == 1
end

-- An account that is at its limit is not in `accounts`, but then it has work under way.
for _, names in ipairs({call('ZRANGE', key('accounts'), 0, -1), offered, leased}) do
  for _, name in ipairs(names) do
    accounts[account_of(name)] = true
  end
end
for account in pairs(is_paused('*') and {} or accounts) do
  local due = is_paused(account) and 0 or call('ZCOUNT', key('due', account), '-inf', now)
  if due > 0 then
    backlog = backlog + due
    oldest = math.min(oldest, call('ZRANGE', key('due', account), 0, 0, 'WITHSCORES')[2])
  end
end
for _, work in ipairs(offered) do
  if not (is_paused('*') or is_paused(account_of(work)) or is_paused(work)) then
    backlog = backlog + 1
    oldest = math.min(oldest, call('HGET', key('work', work), 'due_at') or now)
  end
end
return {backlog, now - oldest, #leased}
