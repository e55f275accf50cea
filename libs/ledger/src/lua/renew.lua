-- Sets the time left on a lease, for its holder only. No time left ends it.
if not holds(args.work, args.run) then
  return false
end
call('PEXPIRE', key('lease', args.work), args.ttl)
call('ZADD', key('leased'), 'XX', now + args.ttl, args.work)
return true
