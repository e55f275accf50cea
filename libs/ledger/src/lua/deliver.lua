-- Stores some of an event's staged parts, unless one of their resources has changed since it was read.
for resource, head in pairs(args.heads) do
  if not unchanged(call('GET', key('resource', resource)), head) then
    return false
  end
end

local undelivered = key('undelivered', args.event)
for _, delivery in ipairs(args.deliveries) do
  if call('HEXISTS', undelivered, delivery.field) == 1 then
    store_part(delivery.event, delivery.part, nil, delivery.is_resumed)
    call('HDEL', undelivered, delivery.field)
  end
end
if call('EXISTS', undelivered) == 0 then
  call('SREM', key('delivering'), args.event)
  note_progress(args.event, PROGRESS_KEPT)
  if call('HEXISTS', key('rollouts'), args.event) == 0 then
    call('UNLINK', key('staged', args.event))
  end
end
return true
