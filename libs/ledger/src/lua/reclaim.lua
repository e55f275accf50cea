-- Makes work due again whose worker stopped renewing its lease.
local reclaimed = {}
for _, work in ipairs(call('ZRANGEBYSCORE', key('leased'), '-inf', now, 'LIMIT', 0, args.batch)) do
  if call('EXISTS', key('lease', work)) == 0 then
    vacate(work)
    schedule(work, now)
    reclaimed[#reclaimed + 1] = work
  end
end
return reclaimed
