-- Stores all that a run leaves and ends its lease, if the run still has the lease. Returns the
-- events whose results it has stored. A repeat returns none, and leaves them for a dispatcher to send.
local work, state, stored = args.work, key('work', args.work), {}
if not has_lease(work, args.run) then
  return call('EXISTS', key('run', args.run)) == 1 and stored
end
call('SET', key('run', args.run), args.report, 'PX', args.keep_report)

local ending = end_run(work, args.run, args.ending, args.keep_run)
if not args.is_drift_report then
  call('HSET', state, 'last_outcome', ending)
end
-- Scheduled checks come too often to keep the outcome of each one that found nothing.
if args.quiet then
  local earlier = call('HGET', state, 'quiet_run')
  if earlier then
    call('PEXPIRE', key('run_end', earlier), args.keep_report, 'LT')
  end
  call('HSET', state, 'quiet_run', args.run)
end

for _, check in ipairs(args.checked) do
  call('HDEL', key('waiters', work), check)
end
if args.checks_remain then
  call('ZADD', key('checks'), 'NX', now, work)
end
add_to_history(args.audit)
if #args.audit > 0 then
  call('HSET', state, 'changed_at', now)
end

for _, id in ipairs(call('HKEYS', key('plans', work))) do
  if not args.plans[id] then
    -- A run can apply a plan in full before it hears that the plan was cancelled.
    local ended = args.ended_plans[id] or {}
    end_plan(work, id, ended.text, ended.was_applied)
    call('HDEL', key('plans', work), id)
    call('ZREM', key('pending_plans'), id)
    call('PEXPIRE', key('plan', id), args.keep_plan)
  end
end
for id, plan in pairs(args.plans) do
  if call('HSET', key('plans', work), id, plan) == 1 then
    call('HSET', key('plan', id), 'work', work, 'state', 'pending')
    call('ZADD', key('pending_plans'), now, id)
  end
end

for _, result in ipairs(args.results) do
  local member = result.member
  local is_held = member and member.plan_id and is_pending(work, member.plan_id)
  -- Nobody is told that a plan awaits a decision that it has had already.
  if not (is_held and result.waiter and decide_in_advance(work, member)) then
    store_result(result.event, args.stack, result.text, now, args.keep_event)
    table.insert(stored, result.event)
  end
  if member then
    add_member(args.stack, result.event, member, args.keep_group)
  end
  if result.waiter then
    call('HSET', key('waiters', work), result.event, result.waiter)
  else
    call('HDEL', key('waiters', work), result.event)
    count_final_result(result.event, args.keep_event)
  end
end

-- An event may have stored a newer version during the run. `stamp` is the tombstone's own field.
for resource, stamp in pairs(args.purgeable) do
  local entry = call('HGET', key('desired', work), resource)
  if entry and entry:find('"stamp":' .. stamp .. '[,}]') and entry:find('"resource":null}$') then
    call('HDEL', key('desired', work), resource)
    call('SREM', key('holders', resource), work)
  end
end

if args.timer and args.timer.at then
  call('ZADD', key('timers'), args.timer.at, work)
elseif args.timer then
  call('ZREM', key('timers'), work)
end
if args.delegation and call('HGET', state, 'name_servers') ~= args.delegation.name_servers then
  call('HSET', state, 'name_servers', args.delegation.name_servers)
  requeue_index(args.delegation.index)
end
requeue_dependants(work, args.changed)

-- An override that was given during the run is for the next run.
local overridden_at, claimed_at = unpack(call('HMGET', state, 'thawed', 'claimed_at'))
if args.used_override and overridden_at and tonumber(overridden_at) <= tonumber(claimed_at) then
  call('HDEL', state, 'thawed', 'overridden')
end

call('DEL', key('lease', work))
call('HDEL', state, 'run', 'note', unpack(args.outdated_fields))
for field, value in pairs(args.fields) do
  call('HSET', state, field, value)
end
free_slot(work)

-- Cancelled events that the run has not answered are answered here, whether or not the worker
-- heard of the cancellation in time.
local cancel, cancelled_generation = unpack(call('HMGET', state, 'cancel', 'cancelled_generation'))
if cancel then
  local result = cjson.decode(cancel)
  local stopped_changes = args.next ~= 'done' and not args.only_checked
  result.run = args.run
  for _, event in ipairs(call('SMEMBERS', key('doomed', work))) do
    local waiter = finish_waiter(work, event, result)
    stopped_changes = stopped_changes or (waiter and not waiter.check)
  end
  if stopped_changes then
    call('HSET', state, 'verdict', cjson.encode(result.verdict), 'report', args.report)
  end
  call('DEL', key('doomed', work))
  call('HDEL', state, 'cancel', 'cancelled_generation', 'note')
  call('HSET', state, 'run_generation', cancelled_generation)
  args.next = 'done'
end

if args.next == 'postpone' then
  call('HINCRBY', state, 'attempts', -1)
  call('HSETNX', state, 'postponed_at', now)
else
  call('HDEL', state, 'postponed_at')
end
if args.back_off and args.delay > 0 then
  call('SET', key('backoff', account_of(work)), '', 'PX', args.delay)
end

if args.next ~= 'done' then
  schedule(work, now + args.delay)
elseif is_dry_run(work) then
  call('DEL', state, key('desired', work), key('waiters', work))
else
  call('HDEL', state, 'attempts', 'made', 'checking')
  if not args.is_drift_report then
    call('HDEL', state, 'skipped')
  end
  local generation, ran, settled_at = unpack(call('HMGET', state, 'generation', 'run_generation', 'settled_at'))
  if generation ~= ran then
    schedule(work, settled_at or now)
  elseif args.succeeded then
    call('HDEL', state, 'nudged')
  end
  -- A check that was asked for just as its stack was removed runs on a stack that is not listed.
  local is_deleted = args.is_empty or call('SISMEMBER', key('stacks'), work) == 0
  if is_deleted and call('EXISTS', key('desired', work)) == 0 then
    remove_stack_if_unused(work)
  end
end
return stored
