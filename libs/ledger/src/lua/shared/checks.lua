-- Drift checks.

-- The run is a check only if the generation is still this one when it is claimed.
local function start_check(work)
  local state = key('work', work)
  call('ZREM', key('checks'), work)
  call('HSET', state, 'checking', call('HINCRBY', state, 'generation', 0))
  schedule(work, now)
end
