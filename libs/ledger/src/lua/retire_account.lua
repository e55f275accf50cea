-- Removes all that the ledger has of an account, and stores the list that lacks it.
local account = args.account
for _, work in ipairs(call('SMEMBERS', key('busy', account))) do
  if call('ZSCORE', key('leased'), work) then
    return 'running'
  end
end
if not store_accounts() then
  return 'changed'
end

local works, result = stacks_of(account), cjson.decode(args.set_aside[account])
for _, list in ipairs({call('SMEMBERS', key('busy', account)), call('ZRANGE', key('due', account), 0, -1)}) do
  for _, work in ipairs(list) do
    works[#works + 1] = is_dry_run(work) and work or nil
  end
end
-- This can make other stacks of the account due, so it comes before the queues are emptied.
for _, work in ipairs(works) do
  for event in pairs(waiters_of(work)) do
    finish_waiter(work, event, result)
  end
end
call('DEL', key('due', account), key('busy', account), key('yielded', account))
call('ZREM', key('accounts'), account)

for _, work in ipairs(works) do
  for _, id in ipairs(call('HKEYS', key('plans', work))) do
    end_plan(work, id, args.plan_end)
    call('ZREM', key('pending_plans'), id)
    call('PEXPIRE', key('plan', id), args.keep_plan)
  end
  call('DEL', key('plans', work), key('doomed', work))
  call('ZREM', key('offered'), work)
  call('SREM', key('parked'), work)
  call('HDEL', key('other_accounts'), work)
  call('HDEL', key('work', work), 'unsaved_at')
  for _, resource in ipairs(is_dry_run(work) and {} or call('HKEYS', key('desired', work))) do
    if resource:match('^[^/]+/([^/]+)/') == account then
      call('DEL', key('resource', resource))
    end
  end
  remove_stack_if_unused(work)
end

for _, scope in ipairs(call('SMEMBERS', key('stopped'))) do
  if account_of(scope) == account then
    for _, name in ipairs(call('HKEYS', key('stops', scope))) do
      set_stop(scope, name, nil)
    end
    call('HDEL', key('pauses'), scope)
  end
end
return 'done'
