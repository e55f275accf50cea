-- Values that are copied to the bucket. Each is stored as its stamp, a space and its JSON.

local function durable_stamp(it)
  return tonumber((call('HGET', key('durable', it.folder), it.name) or '0'):match('^%d+'))
end

local function set_durable(it, stamp)
  call('HSET', key('durable', it.folder), it.name, string.format('%.0f ', stamp) .. it.json)
end

-- Makes all of the writes or, if a value has changed since it was read, none.
local function write_durable(writes)
  for _, write in ipairs(writes) do
    if durable_stamp(write) ~= write.expected then
      return false
    end
  end
  for _, write in ipairs(writes) do
    set_durable(write, math.max(now, write.expected + 1))
    call('SADD', key('durable_unsaved'), write.folder .. ' ' .. write.name)
  end
  return true
end
