-- What people have stopped, in the form that is copied to the bucket and back. A stop is
-- {at, value, expires}, under one of these names:
--
--   pause              in any scope: the pause as `pauses` has it
--   rollout <event>    in the scope `*`: why the rollout was halted or abandoned
--   <resource key>     in a stack: {stamp, events} for a cancelled version, and
--                      {stamp, plan, addresses} for a rejected one

-- How long a lifted stop is remembered, in case a copy from before that comes back.
local LIFTED_KEPT = 7 * 24 * 3600 * 1000

local function read_stop(scope, name)
  local text = call('HGET', key('stops', scope), name)
  return text and cjson.decode(text)
end

local function write_stop(scope, name, stop)
  call('HSET', key('stops', scope), name, cjson.encode(stop))
  call('SADD', key('stopped'), scope)
  call('DEL', key('stops_saved'))
end

-- With no value, lifts the stop.
local function set_stop(scope, name, value)
  local old = read_stop(scope, name)
  if value or (old and old.value) then
    local at = math.max(now, old and old.at + 1 or 0)
    write_stop(scope, name, {at = at, value = value, expires = not value and at + LIFTED_KEPT or nil})
  end
end

-- Resource key -> the stop of its version.
local function stopped_versions(stack)
  local versions, all = {}, call('HGETALL', key('stops', stack))
  for index = 1, #all, 2 do
    local value = all[index] ~= 'pause' and cjson.decode(all[index + 1]).value
    versions[all[index]] = value and cjson.decode(value) or nil
  end
  return versions
end

-- Keeps runs from applying the stored version of a resource, until that is sent again.
local function withhold(stack, resource, events)
  local stamp = stamp_of(call('HGET', key('desired', stack), resource))
  call('SADD', key('withheld', stack), resource)
  set_stop(stack, resource, cjson.encode({stamp = stamp or '0', events = events}))
end

-- Withholds the versions that were stored while the account was set aside: all, or one change's.
-- Returns whether there were any.
local function withhold_skipped(stack, only)
  local stored, found = call('HGET', key('work', stack), 'skipped'), false
  if not stored then
    return false
  end
  local skipped, entries = cjson.decode(stored), call('HGETALL', key('desired', stack))
  for index = 1, #entries, 2 do
    local change = skipped[stamp_of(entries[index + 1]) or '']
    if change and change == (only or change) and call('SISMEMBER', key('withheld', stack), entries[index]) == 0 then
      withhold(stack, entries[index], {[change] = true})
      found = true
    end
  end
  return found
end

-- Work that another pause still covers is paused again when it is due.
local function end_pause(scope)
  for _, work in ipairs(call('SMEMBERS', key('parked'))) do
    if scope == '*' or scope == work or scope == account_of(work) then
      call('SREM', key('parked'), work)
      schedule(work, now)
    end
  end
  call('HDEL', key('pauses'), scope)
end
