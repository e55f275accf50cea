-- Ends a scope's pause, if it has one.
if call('HEXISTS', key('pauses'), args.scope) == 0 then
  return false
end
end_pause(args.scope)
set_stop(args.scope, 'pause', nil)
add_to_history(args.audit)
return true
