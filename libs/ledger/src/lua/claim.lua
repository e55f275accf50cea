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

-- Cancels and rejects again what Redis has forgotten was cancelled or rejected.
local function stop_again(stops)
  local events = {}
  for resource, stop in pairs(stops) do
    local entry = call('HGET', key('desired', work), resource) or ''
    if stop.plan and call('HGET', key('plan', stop.plan), 'state') == 'pending' then
      call('HSET', key('plan', stop.plan), 'state', 'rejected')
      call('ZREM', key('pending_plans'), stop.plan)
      end_plan(work, stop.plan)
    end
    for event in pairs(stop.events or {}) do
      events[event] = true
      if stamp_of(entry) == stop.stamp or entry:find('"events":"' .. event:sub(1, 12), 1, true) then
        call('SADD', key('withheld', work), resource)
      end
    end
  end
  for event in pairs(events) do
    finish_waiter(work, event, args.cancelled)
  end
end

local stops = stopped_versions(args.stack)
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
  if work == args.stack and call('HEXISTS', state, 'cancel') == 0 then
    stop_again(stops)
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
  cjson.encode(stops),
}
