-- Ends a run whose own worker has found that the lease is gone.
end_lost_run(args.work, args.run, args.lost)
return true
