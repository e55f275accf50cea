-- Adds to a run's log the lines that it lacks, and returns whether the run is to be cancelled.
local log = key('log', args.run)
for index = math.max(call('LLEN', log) - args.from, 0) + 1, #args.lines do
  call('RPUSH', log, args.lines[index])
end
call('PEXPIRE', log, args.keep)
if args.live then
  call('SET', key('live', args.run), '', 'PX', args.live)
else
  call('DEL', key('live', args.run))
end
return call('HEXISTS', key('work', args.work), 'cancel')
