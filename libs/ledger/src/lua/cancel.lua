-- Cancels the work of some stacks. Returns each stack that had any, with whether it is being run.
local cancelled = {}

-- Withholds the resources of the events to be cancelled. Returns those events, and whether any of
-- them is more than a drift check. An event whose plan is pending belongs to no job, and stays.
local function withhold_events(work)
  local events, events_of, has_changes = {}, {}, withhold_skipped(work)
  for event, waiter in pairs(waiters_of(work)) do
    if not awaits_approval(waiter) then
      events[#events + 1] = event
      has_changes = has_changes or not waiter.check
      for _, resource in ipairs(waiter.resources) do
        events_of[resource] = events_of[resource] or {}
        events_of[resource][event] = true
      end
    end
  end
  for resource, own in pairs(events_of) do
    withhold(work, resource, own)
  end
  return events, has_changes
end

for _, work in ipairs(args.stacks) do
  local state, events, has_changes = key('work', work), withhold_events(work)
  local has_job = call('SREM', key('parked'), work) == 1 or not is_idle(work)
  if #events > 0 or has_changes or has_job then
    local running = call('ZSCORE', key('leased'), work)
    local generation, checking, made, last_run =
      unpack(call('HMGET', state, 'generation', 'checking', 'made', 'last_run'))

    -- If earlier attempts have changed something, the result has the report of the last of them.
    local result, report = cjson.decode(args.result), args.report
    local earlier_report = made and last_run and call('GET', key('run', last_run))
    if earlier_report then
      result.run, report = last_run, earlier_report
    end

    for _, id in ipairs(call('HKEYS', key('plans', work))) do
      cancel_if_approved(work, id, args.plan_end)
    end
    call('ZREM', key('checks'), work)
    call('HDEL', state, 'frozen', 'thawed', 'overridden')
    touch(work)
    for _, event in ipairs(events) do
      if running then
        call('SADD', key('doomed', work), event)
      else
        finish_waiter(work, event, result)
      end
    end

    -- The run, or the worker that cleans up after a lost run, finds `cancel` and ends the work.
    if call('HEXISTS', state, 'run') == 1 then
      call('HSET', state, 'cancel', args.result, 'cancelled_generation', generation)
      if is_idle(work) then
        schedule(work, now)
      end
    else
      call('ZREM', key('offered'), work)
      call('ZREM', key('due', account_of(work)), work)
      free_slot(work)
      call('HDEL', state, 'attempts', 'made', 'note', 'postponed_at', 'changing_since', 'settled_at', 'checking')
      -- A drift check that never ran says nothing of the stack.
      if has_changes or made or (has_job and checking ~= generation) then
        call('HSET', state, 'verdict', cjson.encode(result.verdict), 'report', report)
      end
    end
    cancelled[#cancelled + 1] = {work, running and 1 or 0}
  end
end
if #cancelled > 0 then
  add_to_history(args.audit)
end
return cancelled
