-- Giving events their results. A synthetic result needs no run: it is {run, verdict, keep_event}.

-- Makes an event known, as one that awaits `receipt.open` final results.
local function open_event(receipt)
  local event = key('event', receipt.event)
  call('HSET', event, 'accepted', receipt.accepted, 'open', receipt.open, 'at', now)
  for field, value in pairs(receipt.origin) do
    call('HSET', event, field, value)
  end
  if receipt.open == 0 then
    call('PEXPIRE', event, receipt.keep)
  end
end

local RESULTS_KEPT = 50000
local PROGRESS_KEPT = 60000

local function note_progress(change, keep)
  call('ZADD', key('progressed'), now, change)
  call('PEXPIRE', key('progressed'), math.min(keep, PROGRESS_KEPT))
end

-- Puts a result in the outbox, as last tried at `tried`, and in the stream of results.
local function store_result(event, stack, text, tried, keep)
  call('ZADD', key('outbox'), tried, text)
  local is_first = call('HSET', key('event', event), 'answer:' .. stack, text) == 1
  local accepted_at = is_first and call('HGET', key('event', event), 'at')
  local took = accepted_at and now - accepted_at or ''
  call('XADD', key('results'), 'MAXLEN', '~', RESULTS_KEPT, '*', 'answer', text, 'took', took)
  call('PEXPIRE', key('results'), keep)
  local change = call('HGET', key('event', event), 'part_of') or event
  call('ZADD', key('rollouts_due'), 'XX', 0, change)
  note_progress(change, keep)
end

-- An event is kept while a stack owes it a result. A rollout also needs the results of its event and
-- of that event's parts for as long as it exists.
local function expire_if_ended(event, keep)
  local open, whole = unpack(call('HMGET', key('event', event), 'open', 'part_of'))
  if (tonumber(open) or 0) > 0 or call('HEXISTS', key('rollouts'), whole or event) == 1 then
    call('PERSIST', key('event', event))
  else
    call('PEXPIRE', key('event', event), keep)
  end
end

-- Notes that one more of the event's stacks has given its final result.
local function count_final_result(event, keep)
  if call('HINCRBY', key('event', event), 'open', -1) <= 0 then
    expire_if_ended(event, keep)
  end
end

local function reply(event, event_id, work, synthetic)
  local account, name = work:match('^([^/]+)/([^#]+)')
  local parts = {
    event = event,
    event_id = event_id,
    stack = {account = account, stack = name},
    run = synthetic.run,
    verdict = synthetic.verdict,
  }
  store_result(event, account .. '/' .. name, cjson.encode(parts), 0, synthetic.keep_event)
end

-- A damaged waiter is read as one with no resources, so that it can still be answered or cancelled.
local function read_waiter(event, text)
  local is_json, waiter = pcall(cjson.decode, text)
  if is_json and type(waiter) == 'table' and type(waiter.event_id) == 'string' and type(waiter.resources) == 'table' then
    return without_nulls(waiter)
  end
  local accepted = call('HGET', key('event', event), 'accepted')
  return {event_id = accepted and cjson.decode(accepted).event_id or '', resources = {}}
end

-- Event key -> waiter.
local function waiters_of(work)
  local waiters, stored = {}, call('HGETALL', key('waiters', work))
  for index = 1, #stored, 2 do
    waiters[stored[index]] = read_waiter(stored[index], stored[index + 1])
  end
  return waiters
end

-- A scheduled check has no sender.
local function expects_reply(waiter)
  return not (type(waiter.check) == 'table' and waiter.check.scheduled)
end

-- Gives a waiter its final result. Returns the waiter, or nil if it had one already.
local function finish_waiter(work, event, synthetic)
  local text = call('HGET', key('waiters', work), event)
  if not text then
    return nil
  end
  call('HDEL', key('waiters', work), event)
  local waiter = read_waiter(event, text)
  if expects_reply(waiter) then
    reply(event, waiter.event_id, work, synthetic)
    count_final_result(event, synthetic.keep_event)
    requeue_dependants(work, waiter.resources)
  end
  return waiter
end

-- Returns whether the work is paused. If so, each event that has no result yet is told that. With
-- `waiters`, only those are looked at.
local function reply_if_paused(work, waiters)
  local pauses = call('HMGET', key('pauses'), work, account_of(work), '*')
  local pause = pauses[1] or pauses[2] or pauses[3]
  if not pause then
    return false
  end
  local paused = cjson.decode(pause).notice
  for event, waiter in pairs(waiters or waiters_of(work)) do
    if expects_reply(waiter) and call('HEXISTS', key('event', event), 'answer:' .. work) == 0 then
      reply(event, waiter.event_id, work, paused)
      requeue_dependants(work, waiter.resources)
    end
  end
  return true
end

-- Whether a version is no newer than those of the waiter's event. Format 1 gave a waiter no stamp.
local function is_own_stamp(waiter, stamp)
  return (waiter.stamp or 0) == 0 or tonumber(stamp) <= waiter.stamp
end

local function awaits_approval(waiter)
  return waiter.plan and call('HGET', key('plan', waiter.plan), 'state') == 'pending'
end

-- Returns whether the work's account is set aside. If so, each event gets its final result, and what
-- is stored waits like paused work for the account to come back.
local function skip_if_set_aside(work)
  local stored = call('HGET', key('set_aside'), account_of(work))
  if not stored or call('HEXISTS', key('work', work), 'cancel') == 1 then
    return false
  end
  local result = cjson.decode(stored)
  local skipped = cjson.decode(call('HGET', key('work', work), 'skipped') or '{}')
  for event, waiter in pairs(waiters_of(work)) do
    for _, resource in ipairs(awaits_approval(waiter) and {} or waiter.resources) do
      local stamp = stamp_of(call('HGET', key('desired', work), resource))
      if stamp and is_own_stamp(waiter, stamp) then
        skipped[stamp] = waiter.part_of or event
      end
    end
    finish_waiter(work, event, result)
  end
  if next(skipped) then
    call('HSET', key('work', work), 'skipped', cjson.encode(skipped))
  end
  if is_dry_run(work) then
    call('DEL', key('work', work), key('desired', work))
  else
    call('HSET', key('work', work), 'note', result.verdict.message)
    call('SADD', key('parked'), work)
  end
  return true
end

-- Marks the work as paused, if a pause covers it. A dry run changes nothing, and a cancelled run
-- only has to be cleaned up after, so no pause stops those.
local function set_paused(work)
  if skip_if_set_aside(work) then
    return true
  end
  local is_exempt = is_dry_run(work) or call('HEXISTS', key('work', work), 'cancel') == 1
  if is_exempt or not reply_if_paused(work) then
    return false
  end
  call('SADD', key('parked'), work)
  return true
end
