-- Gives a dispatcher the lock on a webhook, if the webhook has results to come and no other
-- dispatcher has the lock. Returns the webhook's cursor, which the lock's owner moves to `args.reached`.
local lock, results = key('turn', args.webhook), key('results')
local owner = call('GET', lock)
if owner and owner ~= args.dispatcher then
  return false
end

local cursor = call('HGET', key('cursors'), args.webhook)
if not cursor then
  local newest = call('XREVRANGE', results, '+', '-', 'COUNT', 1)[1]
  cursor = newest and newest[1] or '0-0'
  call('HSET', key('cursors'), args.webhook, cursor)
elseif owner and args.reached then
  cursor = args.reached
  call('HSET', key('cursors'), args.webhook, cursor)
end

if #call('XRANGE', results, '(' .. cursor, '+', 'COUNT', 1) == 0 then
  call('DEL', lock)
  return false
end
call('SET', lock, args.dispatcher, 'PX', args.ttl)
return cursor
