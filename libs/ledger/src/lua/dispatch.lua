-- Offers the due work of the given accounts, each up to its limit of concurrent runs.
local offered = {}
for account, limit in pairs(args.limits) do
  local due, busy = key('due', account), key('busy', account)
  local backoff = math.max(call('PTTL', key('backoff', account)), 0)
  local free = limit - call('SCARD', busy) + call('SINTERCARD', 2, busy, key('yielded', account))

  while backoff == 0 and free > 0 do
    local work, due_at = unpack(call('ZRANGEBYSCORE', due, '-inf', now, 'WITHSCORES', 'LIMIT', 0, 1))
    if not work then
      break
    end
    call('ZREM', due, work)
    touch(work)
    if not set_paused(work) then
      call('HSET', key('work', work), 'due_at', due_at)
      call('SADD', busy, work)
      call('ZADD', key('offered'), now, work)
      offered[#offered + 1] = work
      free = free - 1
    end
  end

  -- A full account needs no look until `free_slot` asks for one.
  local next_at = call('ZRANGE', due, 0, 0, 'WITHSCORES')[2]
  if next_at and free > 0 then
    call('ZADD', key('accounts'), math.max(next_at, now + backoff), account)
  else
    call('ZREM', key('accounts'), account)
  end
end
return offered
