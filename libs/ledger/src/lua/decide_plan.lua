-- Approves, rejects or expires a plan, if it is pending. Returns the plan's `state` and `end` from
-- before, and whether its stack still has it.
local work, state, ending = unpack(call('HMGET', key('plan', args.plan), 'work', 'state', 'end'))
if not work then
  return false
end
if is_pending(work, args.plan) then
  decide_plan(work, args.plan, args.decision)
  add_to_history(args.audit)
end
return {state, ending or '', call('HEXISTS', key('plans', work), args.plan)}
