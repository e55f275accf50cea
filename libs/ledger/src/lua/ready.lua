-- Starts one drift check, if no job waits for a worker and its account has nothing else to do. So
-- a change never finds more than one check ahead of it in the queue.
if call('EXISTS', key('offered')) == 1 then
  return false
end
for _, work in ipairs(call('ZRANGE', key('checks'), 0, args.batch - 1)) do
  local account = account_of(work)
  local in_the_way = call('EXISTS', key('busy', account), key('due', account))
    + call('SISMEMBER', key('parked'), work)
  if in_the_way == 0 then
    start_check(work)
    return true
  end
  call('ZADD', key('checks'), now, work)
end
return false
