-- A change's groups, and the decisions that were given before a stack had its plan. Both are fields
-- of the change's `event:<key>`:
--
--   member:<event> <stack>     the group of the stack's latest held or dry plan
--   decision:<group> <stack>   {state, transition, audit, expires, resources, barred}. Either name
--                              may be `*`. An approval is used once

local function covers(decision, plan)
  for resource in pairs(plan.resources) do
    if decision.resources and not decision.resources[resource] then
      return false
    end
  end
  for _, sender in ipairs(plan.sent_by or {}) do
    if decision.barred[sender:lower()] then
      return false
    end
  end
  return decision.expires > now and (not decision.resources or next(plan.resources) ~= nil)
end

-- Acts on a decision that was given in advance. Returns whether there was one.
local function decide_in_advance(work, member)
  local change = key('event', member.change)
  for _, name in ipairs({'* *', '* ' .. work, member.group_id .. ' ' .. work}) do
    local text = call('HGET', change, 'decision:' .. name)
    local decision = text and without_nulls(cjson.decode(text))
    if decision and covers(decision, cjson.decode(call('HGET', key('plans', work), member.plan_id))) then
      if decision.state == 'approved' then
        call('HDEL', change, 'decision:' .. name)
      end
      decide_plan(work, member.plan_id, decision)
      local audit = cjson.decode(decision.audit)
      audit.scopes, audit.plan_id = {work}, member.plan_id
      add_to_history({cjson.encode(audit)})
      return true
    end
  end
  return false
end

local function add_member(stack, event, member, keep)
  if call('EXISTS', key('event', member.change)) == 1 then
    call('HSET', key('event', member.change), 'member:' .. event .. ' ' .. stack, cjson.encode(member))
    call('SET', key('group', member.group_id), member.change, 'PX', keep)
  end
  if member.plan_id then
    call('HSET', key('plan', member.plan_id), 'change', member.change, 'group', member.group_id)
  end
end
