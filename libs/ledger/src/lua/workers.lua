-- Stores a worker's heartbeat, if one is given. Returns the workers whose heartbeats have not expired.
if args.report then
  call('HSET', key('workers'), args.worker, cjson.encode({report = args.report, expires = now + args.ttl}))
end
local present, all = {}, call('HGETALL', key('workers'))
for index = 1, #all, 2 do
  local entry = cjson.decode(all[index + 1])
  if entry.expires > now then
    present[#present + 1] = entry.report
  else
    call('HDEL', key('workers'), all[index])
  end
end
return present
