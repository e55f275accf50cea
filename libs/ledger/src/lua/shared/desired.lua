-- Storing desired state, and adding and removing stacks.

local function reset_drift_timer(stack)
  call('HINCRBY', key('work', stack), 'drift_edition', 1)
  call('ZADD', key('drift_timers'), 0, stack)
end

local function add_stack(stack, indexes)
  if call('SADD', key('stacks'), stack) == 1 then
    touch(stack)
    reset_drift_timer(stack)
  end
  for _, name in ipairs(indexes) do
    call('SADD', key('index', name), stack)
    call('SADD', key('indexed', stack), name)
  end
end

-- Removes all that the ledger has of a stack, unless anything still waits on the stack. The newest
-- version of each resource stays, so that an older revision cannot bring a deleted one back.
local function remove_stack_if_unused(stack)
  local in_use = not is_idle(stack)
    or call('EXISTS', key('waiters', stack), key('plans', stack)) > 0
    or call('SISMEMBER', key('parked'), stack) == 1
    or call('HEXISTS', key('work', stack), 'unsaved_at') == 1
  if in_use then
    return false
  end
  for _, resource in ipairs(call('HKEYS', key('desired', stack))) do
    call('SREM', key('holders', resource), stack)
  end
  for _, name in ipairs(call('SMEMBERS', key('indexed', stack))) do
    call('SREM', key('index', name), stack)
  end
  for _, family in ipairs({'work', 'desired', 'indexed', 'withheld', 'drift', 'active', 'objects'}) do
    call('DEL', key(family, stack))
  end
  for _, set in ipairs({'timers', 'drift_timers', 'checks', 'touched'}) do
    call('ZREM', key(set), stack)
  end
  call('SREM', key('stacks'), stack)
  return true
end

local function store_entry(stack, resource, entry, drift)
  call('HSET', key('desired', stack), resource, entry)
  call('SADD', key('holders', resource), stack)
  if not unchanged(call('HGET', key('drift', stack), resource), drift) then
    if drift then
      call('HSET', key('drift', stack), resource, drift)
    else
      call('HDEL', key('drift', stack), resource)
    end
    reset_drift_timer(stack)
  end
end

-- Stores one stack's part of an event, and enqueues the stack. That lifts the stops of its resources,
-- unless it is the very event that was cancelled, sent again after Redis has lost data.
local function store_part(event, part, settle, is_resumed)
  local stops = stopped_versions(part.work)
  for resource, entry in pairs(part.entries) do
    if part.dry_run then
      call('HSET', key('desired', part.work), resource, entry)
    else
      call('HSETNX', key('active', part.work), resource, call('HGET', key('desired', part.work), resource) or '')
      store_entry(part.work, resource, entry, part.drift[resource])
      call('SREM', key('withheld', part.work), resource)
      local stop = stops[resource]
      if stop and (is_resumed or not (stop.events and stop.events[event])) then
        set_stop(part.work, resource, nil)
      end
    end
  end
  if not part.dry_run then
    add_stack(part.work, part.indexes)
  end
  call('HSET', key('waiters', part.work), event, part.waiter)
  -- The other events of a paused stack have been told already. In an account that is set aside, the
  -- event gets its final result when the stack is due.
  if call('SISMEMBER', key('parked'), part.work) == 1
    and call('HEXISTS', key('set_aside'), account_of(part.work)) == 0
    and reply_if_paused(part.work, {[event] = read_waiter(event, part.waiter)}) then
    call('HINCRBY', key('work', part.work), 'generation', 1)
    touch(part.work)
  else
    enqueue(part.work, settle)
  end
end
