-- Takes the rollouts that may be able to move. Each is due again at the time that is returned with
-- them, in case the caller dies.
local due = key('rollouts_due')
-- Format 1 had no such set.
if args.all or call('ZCARD', due) ~= call('HLEN', key('rollouts')) then
  call('DEL', due)
  for _, rollout in ipairs(call('HKEYS', key('rollouts'))) do
    call('ZADD', due, 0, rollout)
  end
end
local taken = call('ZRANGEBYSCORE', due, '-inf', now)
for _, rollout in ipairs(taken) do
  call('ZADD', due, now + args.patience, rollout)
end
return {now + args.patience, taken}
