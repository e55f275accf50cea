-- Takes back from some stacks what an event has not applied there, and leaves their other work alone.
local function withhold(work, versions)
  for resource, stamp in pairs(versions) do
    if stamp_of(call('HGET', key('desired', work), resource)) == stamp then
      call('SADD', key('withheld', work), resource)
      set_stop(work, resource, cjson.encode({stamp = stamp, events = {[args.event] = true}}))
    end
  end
end

for work, versions in pairs(args.stacks) do
  local stored = call('HGET', key('waiters', work), args.event)
  local plan = stored and read_waiter(args.event, stored).plan
  if plan and is_pending(work, plan) then
    decide_plan(work, plan, args.rejection)
  elseif plan then
    cancel_if_approved(work, plan, args.plan_end)
  end
  withhold(work, versions)
  touch(work)
  -- A run that is under way gives its own result. If that is not final, the next claim finds the stops.
  if stored and call('ZSCORE', key('leased'), work) then
    enqueue(work)
  else
    finish_waiter(work, args.event, args.result)
  end
end
return true
