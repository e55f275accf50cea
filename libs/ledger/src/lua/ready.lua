-- Returns the accounts that have due work. If there are none and no job waits for a worker, it makes
-- one drift check due, in an account that has nothing else to do. So a change never finds more than
-- one check ahead of it in the queue.
local ready = call('ZRANGEBYSCORE', key('accounts'), '-inf', now, 'LIMIT', 0, args.batch)
if #ready > 0 or call('EXISTS', key('offered')) == 1 then
  return ready
end
for _, work in ipairs(call('ZRANGE', key('checks'), 0, args.checks - 1)) do
  local account = account_of(work)
  local in_the_way = call('EXISTS', key('busy', account), key('due', account))
    + call('SISMEMBER', key('parked'), work)
  if in_the_way == 0 then
    start_check(work)
    return {account}
  end
  call('ZADD', key('checks'), now, work)
end
return {}
