-- Sets the time left on a lease, if the run still has it. A time of zero ends the lease.
if not has_lease(args.work, args.run) then
  return false
end
call('PEXPIRE', key('lease', args.work), args.ttl)
call('ZADD', key('leased'), 'XX', now + args.ttl, args.work)
return true
