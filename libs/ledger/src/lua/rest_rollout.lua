-- Sets when a rollout that cannot move is due again, unless something has made it due since it was taken.
if tonumber(call('ZSCORE', key('rollouts_due'), args.rollout)) == args.taken_until then
  call('ZADD', key('rollouts_due'), now + args.delay, args.rollout)
end
return true
