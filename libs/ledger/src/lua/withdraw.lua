-- Takes back from some stacks what an event and its parts have not applied there, and leaves their
-- other work alone. A stack that is given no versions loses all that wait there. Returns the stacks
-- in which something waited.
local function withdraw_waiter(work, event, waiter)
  if waiter.plan and is_pending(work, waiter.plan) then
    decide_plan(work, waiter.plan, args.rejection)
  elseif waiter.plan then
    cancel_if_approved(work, waiter.plan, args.plan_end)
  end
  -- A run that is under way gives its own result. If that is not final, the next claim finds the stops.
  if call('ZSCORE', key('leased'), work) then
    enqueue(work)
  else
    finish_waiter(work, event, args.result)
  end
end

local withdrawn = {}
for work, versions in pairs(args.stacks) do
  local has_waited, is_given = withhold_skipped(work, args.event), next(versions) ~= nil
  local events = {[args.event] = true}
  for event, waiter in pairs(waiters_of(work)) do
    if event == args.event or waiter.part_of == args.event then
      withdraw_waiter(work, event, waiter)
      has_waited, events[event] = true, true
      for _, resource in ipairs(is_given and {} or waiter.resources) do
        local stamp = stamp_of(call('HGET', key('desired', work), resource))
        if stamp and is_own_stamp(waiter, stamp) then
          versions[resource] = stamp
        end
      end
    end
  end
  -- A version that has failed or is blocked has no waiter, and a later run would still apply it.
  local stops, own = stopped_versions(work), '"events":"' .. args.event:sub(1, 12)
  for _, resource in ipairs(is_given and {} or call('HKEYS', key('active', work))) do
    local entry = call('HGET', key('desired', work), resource)
    if entry and not stops[resource] and entry:find(own, 1, true) then
      versions[resource], has_waited = stamp_of(entry), true
    end
  end
  for resource, stamp in pairs(versions) do
    if stamp_of(call('HGET', key('desired', work), resource)) == stamp then
      withhold(work, resource, events)
      touch(work)
    end
  end
  if has_waited then
    touch(work)
    withdrawn[#withdrawn + 1] = work
  end
end
return withdrawn
