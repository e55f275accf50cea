-- Ends each run whose worker stopped renewing its lease as lost, and makes the work due again.
local reclaimed = {}
for _, work in ipairs(call('ZRANGEBYSCORE', key('leased'), '-inf', now, 'LIMIT', 0, args.batch)) do
  if call('EXISTS', key('lease', work)) == 0 then
    local run = call('HGET', key('work', work), 'run')
    if run then
      end_lost_run(work, run, args.lost)
    end
    free_slot(work)
    schedule(work, now)
    reclaimed[#reclaimed + 1] = work
  end
end
return reclaimed
