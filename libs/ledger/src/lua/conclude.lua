-- Stores what a run came to and ends its lease, for the lease's holder only.
local work, state = args.work, key('work', args.work)
if not holds(work, args.run) then
  return call('EXISTS', key('run', args.run)) == 1
end
call('SET', key('run', args.run), args.report, 'PX', args.keep_run)

for _, answer in ipairs(args.answers) do
  local event = key('event', answer.event)
  call('ZADD', key('outbox'), now, answer.text)
  call('HSET', event, 'answer:' .. args.stack, answer.text)
  if answer.waiter then
    call('HSET', key('waiters', work), answer.event, answer.waiter)
  else
    call('HDEL', key('waiters', work), answer.event)
    if call('HINCRBY', event, 'open', -1) <= 0 then
      call('PEXPIRE', event, args.keep_event)
    end
  end
end

for _, id in ipairs(call('HKEYS', key('plans', work))) do
  if not args.plans[id] then
    call('HDEL', key('plans', work), id)
    call('DEL', key('plan', id))
    call('ZREM', key('pending_plans'), id)
  end
end
for id, plan in pairs(args.plans) do
  if call('HSET', key('plans', work), id, plan) == 1 then
    call('HSET', key('plan', id), 'work', work, 'state', 'pending')
    call('ZADD', key('pending_plans'), now, id)
  end
end

for resource, tombstone in pairs(args.spent) do
  if call('HGET', key('desired', work), resource) == tombstone then
    call('HDEL', key('desired', work), resource)
    call('SREM', key('holders', resource), work)
  end
end

if args.timer and args.timer.at then
  call('ZADD', key('timers'), args.timer.at, work)
elseif args.timer then
  call('ZREM', key('timers'), work)
end
if args.lead and call('HGET', state, 'name_servers') ~= args.lead.name_servers then
  call('HSET', state, 'name_servers', args.lead.name_servers)
  for _, follower in ipairs(call('SMEMBERS', key('index', args.lead.index))) do
    call('HSET', key('work', follower), 'nudged', now)
    raise(follower)
  end
end

call('DEL', key('lease', work))
call('HDEL', state, 'run', 'note')
for field, value in pairs(args.fields) do
  call('HSET', state, field, value)
end
vacate(work)

if args.next == 'postpone' then
  call('HINCRBY', state, 'attempts', -1)
  call('HSETNX', state, 'postponed_at', now)
else
  call('HDEL', state, 'postponed_at')
end
if args.pause_account and args.delay > 0 then
  call('SET', key('pause', account_of(work)), '', 'PX', args.delay)
end

if args.next ~= 'done' then
  schedule(work, now + args.delay)
elseif work ~= args.stack then
  call('DEL', state, key('desired', work), key('waiters', work))
else
  call('HDEL', state, 'attempts')
  local generation, ran, settled_at = unpack(call('HMGET', state, 'generation', 'run_generation', 'settled_at'))
  if generation ~= ran then
    schedule(work, settled_at or now)
  elseif not args.failed then
    call('HDEL', state, 'nudged')
  end
end
return true
