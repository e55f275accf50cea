-- Offers the due work of the given accounts, each up to its limit of concurrent runs.
local offered = {}
for account, limit in pairs(args.limits) do
  local due, busy = key('due', account), key('busy', account)
  local paused = math.max(call('PTTL', key('pause', account)), 0)
  local free = limit - call('SCARD', busy)

  if paused == 0 and free > 0 then
    for _, work in ipairs(call('ZRANGEBYSCORE', due, '-inf', now, 'LIMIT', 0, free)) do
      call('ZREM', due, work)
      call('SADD', busy, work)
      call('ZADD', key('offered'), now, work)
      offered[#offered + 1] = work
      free = free - 1
    end
  end

  -- A full account needs no look until `vacate` asks for one.
  local next_at = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
  if next_at and free > 0 then
    call('ZADD', key('accounts'), math.max(next_at, now + paused), account)
  else
    call('ZREM', key('accounts'), account)
  end
end
return offered
