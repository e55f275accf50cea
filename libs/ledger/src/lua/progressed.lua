-- Returns the time, and the changes that have made progress since `args.since`. Once in each period for
-- which that is kept it returns no list, which stands for any change.
call('ZREMRANGEBYSCORE', key('progressed'), '-inf', now - PROGRESS_KEPT)
local is_known = math.floor(args.since / PROGRESS_KEPT) == math.floor(now / PROGRESS_KEPT)
return {now, is_known and call('ZRANGEBYSCORE', key('progressed'), args.since, '+inf')}
