-- Reserves time in a budget, and returns how long the caller has to wait.
local budget = key('budget', args.budget)
local spent_until = math.max(tonumber(call('GET', budget)) or 0, now) + args.cost
call('SET', budget, spent_until, 'PXAT', spent_until)
return math.max(spent_until - args.burst - now, 0)
