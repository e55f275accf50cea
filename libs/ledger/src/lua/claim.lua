-- Leases offered work, and reads all that its run needs. Work that is not on offer is refused, so
-- a repeated job can evade neither a backoff nor its account's limit.
local work, state = args.work, key('work', args.work)

-- A check that is scheduled again while it runs is answered by that run, and leaves a job with no
-- check to make. A run with no check would apply changes, so that job is dropped.
local function drop_empty_check()
  local checking, generation, run = unpack(call('HMGET', state, 'checking', 'generation', 'run'))
  if checking ~= generation or run then
    return false
  end
  for _, waiter in pairs(waiters_of(work)) do
    if waiter.check then
      return false
    end
  end
  call('HDEL', state, 'checking')
  return true
end

if not has_lease(work, args.run) then
  if not call('ZSCORE', key('offered'), work) or not call('SET', key('lease', work), args.run, 'NX') then
    return false
  end
  call('ZREM', key('offered'), work)
  if drop_empty_check() or set_paused(work) then
    call('DEL', key('lease', work))
    free_slot(work)
    return false
  end
  local lapsed = call('HGET', state, 'run')
  if lapsed then
    end_lost_run(work, lapsed, args.lost)
    call('HSET', state, 'lapsed_run', lapsed)
  else
    call('HDEL', state, 'lapsed_run')
  end
  call('HINCRBY', state, 'attempts', 1)
  call('HDEL', state, 'changing_since', 'settled_at')
  call('HSET', state, 'run', args.run, 'worker', args.worker, 'claimed_at', now)
  touch(work)
end
call('SET', key('live', args.run), '', 'PX', args.ttl)
call('PEXPIRE', key('lease', work), args.ttl)
call('ZADD', key('leased'), now + args.ttl, work)
call('HSET', state, 'run_generation', call('HINCRBY', state, 'generation', 0))

local plans = {}
local stored = call('HGETALL', key('plans', work))
for index = 1, #stored, 2 do
  plans[#plans + 1] = {stored[index], call('HGET', key('plan', stored[index]), 'state') or '', stored[index + 1]}
end

return {
  now,
  call('HGETALL', state),
  call('HGETALL', key('desired', args.stack)),
  work == args.stack and {} or call('HGETALL', key('desired', work)),
  call('HGETALL', key('waiters', work)),
  plans,
  call('SMEMBERS', key('withheld', args.stack)),
}
