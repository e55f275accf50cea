-- Takes the bucket's stops where they are later than the ledger's. Returns all of the ledger's, as
-- a list of {scope, name, stop}.
for scope, stops in pairs(args.stops) do
  for name, stop in pairs(stops) do
    local own = read_stop(scope, name)
    if not own or own.at < stop.at then
      write_stop(scope, name, stop)
      if name == 'pause' and stop.value then
        call('HSET', key('pauses'), scope, stop.value)
      elseif name == 'pause' then
        end_pause(scope)
      end
    end
  end
end

-- Format 1 recorded no stop for a pause.
local pauses = call('HGETALL', key('pauses'))
for index = 1, #pauses, 2 do
  if not (read_stop(pauses[index], 'pause') or {}).value then
    set_stop(pauses[index], 'pause', pauses[index + 1])
  end
end

local merged = {}
for _, scope in ipairs(call('SMEMBERS', key('stopped'))) do
  local all = call('HGETALL', key('stops', scope))
  for index = 1, #all, 2 do
    if (cjson.decode(all[index + 1]).expires or math.huge) < now then
      call('HDEL', key('stops', scope), all[index])
    else
      merged[#merged + 1] = {scope, all[index], all[index + 1]}
    end
  end
  if call('EXISTS', key('stops', scope)) == 0 then
    call('SREM', key('stopped'), scope)
  end
end
call('SET', key('stops_saved'), args.pending)
return merged
