-- Notes whether the newest state exists only on a worker's disk, if the run still has the lease.
if not has_lease(args.work, args.run) then
  return false
end
if args.note then
  call('HSET', key('work', args.work), 'unsaved_at', now, 'note', args.note)
else
  call('HDEL', key('work', args.work), 'unsaved_at', 'note')
end
touch(args.work)
return true
