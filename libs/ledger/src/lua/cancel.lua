-- Cancels the work of some stacks. Gives each one that had any, with whether it is being run.
local notice, cancelled = cjson.decode(args.notice), {}

-- An event whose plan awaits a ruling is not part of any job.
local function doomed_events(work)
  local doomed, waiters = {}, call('HGETALL', key('waiters', work))
  for index = 1, #waiters, 2 do
    local waiter = read_waiter(waiters[index + 1])
    if not (waiter.plan and call('HGET', key('plan', waiter.plan), 'state') == 'pending') then
      doomed[#doomed + 1] = waiters[index]
      for _, resource in ipairs(waiter.resources) do
        call('SADD', key('withheld', work), resource)
      end
    end
  end
  return doomed
end

local function revoke_approvals(work)
  for _, id in ipairs(call('HKEYS', key('plans', work))) do
    if call('HGET', key('plan', id), 'state') == 'approved' then
      call('HSET', key('plan', id), 'state', 'rejected')
    end
  end
end

for _, work in ipairs(args.stacks) do
  local state, doomed = key('work', work), doomed_events(work)
  local was_parked = call('SREM', key('parked'), work) == 1
  if #doomed > 0 or was_parked or not is_idle(work) then
    local running = call('ZSCORE', key('leased'), work)
    revoke_approvals(work)
    call('ZREM', key('checks'), work)
    call('HDEL', state, 'frozen', 'thawed')
    for _, event in ipairs(doomed) do
      if running then
        call('SADD', key('doomed', work), event)
      else
        dismiss(work, event, notice)
      end
    end

    -- A run, or a worker that clears up after a dead one, finds the flag and ends the work.
    if call('HEXISTS', state, 'run') == 1 then
      call('HSET', state, 'cancel', args.notice, 'cancelled_generation', call('HGET', state, 'generation'))
      if is_idle(work) then
        schedule(work, now)
      end
    else
      call('ZREM', key('offered'), work)
      call('ZREM', key('due', account_of(work)), work)
      vacate(work)
      call('HDEL', state, 'attempts', 'note', 'postponed_at', 'changing_since', 'settled_at', 'checking')
      call('HSET', state, 'verdict', cjson.encode(notice.verdict), 'report', args.report)
    end
    cancelled[#cancelled + 1] = {work, running and 1 or 0}
  end
end
if #cancelled > 0 then
  record(args.deeds)
end
return cancelled
