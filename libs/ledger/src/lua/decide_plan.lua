-- Approves, rejects or expires a plan, if it is pending. The next run acts on the decision.
-- Returns the plan's `state` and `end` from before.
local plan = key('plan', args.plan)
local work, state, ending = unpack(call('HMGET', plan, 'work', 'state', 'end'))
if not work then
  return false
end
if state == 'pending' and call('HEXISTS', key('plans', work), args.plan) == 1 then
  call('HSET', plan, 'state', args.state)
  if args.state == 'approved' then
    call('HSET', plan, 'approval', args.decision)
  else
    end_plan(work, args.plan, args.decision)
  end
  if args.state == 'rejected' then
    local held, addresses = cjson.decode(call('HGET', key('plans', work), args.plan)), {}
    for address in pairs(held.changes) do
      addresses[address] = true
    end
    for resource, stamp in pairs(held.resources) do
      local stop = {stamp = string.format('%.0f', stamp), plan = args.plan, addresses = addresses}
      set_stop(work, resource, cjson.encode(stop))
    end
  end
  call('ZREM', key('pending_plans'), args.plan)
  add_to_history(args.audit)
  enqueue(work)
  return {state, '', 1}
end
return {state, ending or '', call('HEXISTS', key('plans', work), args.plan)}
