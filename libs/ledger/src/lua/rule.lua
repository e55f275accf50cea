-- Approves, rejects or expires a plan, if it is pending. The next run acts on the ruling.
local work, state = unpack(call('HMGET', key('plan', args.plan), 'work', 'state'))
if not work then
  return false
end
if state == 'pending' then
  call('HSET', key('plan', args.plan), 'state', args.state)
  call('ZREM', key('pending_plans'), args.plan)
  record(args.deeds)
  raise(work)
end
return state
