-- Returns what is stored of an event, if it is known. The event's later results then also go to
-- the return address of this repeat.
local event = key('event', args.event)
if call('EXISTS', event) == 0 then
  return false
end
local sender, content = unpack(call('HMGET', event, 'sender', 'content'))
if sender and args.sender and sender ~= args.sender then
  return {'other_sender', ''}
end
-- Format 1 stored no digest, so whatever repeats one of its events counts as the same.
if content and args.content and content ~= args.content then
  return {'other_content', ''}
end
if args.address and call('HGET', event, 'open') ~= '0' then
  local known = call('HGET', event, 'to')
  if not (known and known:find(args.address, 1, true)) then
    call('HSET', event, 'to', known and known .. '\n' .. args.address or args.address)
  end
end
return call('HGETALL', event)
