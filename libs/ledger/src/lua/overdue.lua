-- Takes the members of a sorted set that have waited too long, and starts their wait again, so
-- that of several dispatchers only one acts on each.
local set = key(args.set)
local overdue = call('ZRANGEBYSCORE', set, '-inf', now - args.patience, 'LIMIT', 0, args.batch)
for _, member in ipairs(overdue) do
  call('ZADD', set, now, member)
end
return overdue
