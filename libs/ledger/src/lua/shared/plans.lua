-- Deciding on plans. A decision is {state, transition}.

-- Approves, rejects or expires a pending plan. The next run acts on that.
local function decide_plan(work, id, decision)
  call('HSET', key('plan', id), 'state', decision.state)
  if decision.state == 'approved' then
    call('HSET', key('plan', id), 'approval', decision.transition)
  else
    end_plan(work, id, decision.transition)
  end
  if decision.state == 'rejected' then
    local held, addresses = cjson.decode(call('HGET', key('plans', work), id)), {}
    for address in pairs(held.changes) do
      addresses[address] = true
    end
    for resource, stamp in pairs(held.resources) do
      local stop = {stamp = string.format('%.0f', stamp), plan = id, addresses = addresses}
      set_stop(work, resource, cjson.encode(stop))
    end
  end
  call('ZREM', key('pending_plans'), id)
  enqueue(work)
end

local function is_pending(work, id)
  return call('HGET', key('plan', id), 'state') == 'pending' and call('HEXISTS', key('plans', work), id) == 1
end

-- The guard treats a cancelled plan as a rejected one.
local function cancel_if_approved(work, id, ending)
  if call('HGET', key('plan', id), 'state') == 'approved' then
    call('HSET', key('plan', id), 'state', 'rejected')
    end_plan(work, id, ending)
  end
end
