-- Pauses a scope, unless it is paused. Its work is parked as it becomes due.
if call('HSETNX', key('pauses'), args.scope, args.pause) == 0 then
  return false
end
record(args.deeds)
return true
