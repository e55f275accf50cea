-- Stores a process's report in a list, if one is given. Returns the reports that have not expired.
if args.report then
  call('HSET', key(args.list), args.process, cjson.encode({report = args.report, expires = now + args.ttl}))
end
local present, all = {}, call('HGETALL', key(args.list))
for index = 1, #all, 2 do
  local entry = cjson.decode(all[index + 1])
  if entry.expires > now then
    present[#present + 1] = entry.report
  else
    call('HDEL', key(args.list), all[index])
  end
end
return present
