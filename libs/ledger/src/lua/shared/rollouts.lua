-- Storing rollouts.

-- With no rollout, removes it. `accounts` says of each of its accounts whether it is yet to be reached.
local function store_rollout(event, rollout, accounts)
  if rollout then
    call('HSET', key('rollouts'), event, rollout)
    call('ZADD', key('rollouts_due'), 0, event)
  else
    call('HDEL', key('rollouts'), event)
    call('ZREM', key('rollouts_due'), event)
  end
  call(rollout and 'SADD' or 'SREM', key('indexed_rollouts'), event)
  for account, is_unreached in pairs(accounts) do
    call(rollout and is_unreached and 'SADD' or 'SREM', key('rollouts_of', account), event)
  end
end
