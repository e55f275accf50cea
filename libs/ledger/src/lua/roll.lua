-- Takes a rollout one step on, unless it or one of its resources has changed since they were read.
if not unchanged(call('HGET', key('rollouts'), args.event), args.expected) then
  return false
end
for resource, head in pairs(args.heads) do
  if not unchanged(call('GET', key('resource', resource)), head) then
    return false
  end
end

local event = key('event', args.event)
call('HINCRBY', event, 'open', args.reopened)
for _, share in ipairs(args.shares) do
  call('HDEL', event, 'answer:' .. share.work)
  place(args.event, share)
end
for _, stack in ipairs(args.told) do
  tell(args.event, args.event_id, stack, args.notice)
  if not args.rollout then
    close(args.event, args.notice.keep_event)
  end
end

if args.rollout then
  call('HSET', key('rollouts'), args.event, args.rollout)
else
  call('HDEL', key('rollouts'), args.event)
  call('DEL', key('staged', args.event))
end
record(args.deeds)
return true
