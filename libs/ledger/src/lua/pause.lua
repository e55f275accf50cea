-- Pauses a scope, unless it is paused. Its work is marked as paused as it becomes due.
if call('HSETNX', key('pauses'), args.scope, args.pause) == 0 then
  return false
end
set_stop(args.scope, 'pause', args.pause)
add_to_history(args.audit)
return true
