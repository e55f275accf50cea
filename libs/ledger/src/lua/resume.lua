-- Ends a scope's pause. Work that another pause still covers is paused again when it is due.
if call('HDEL', key('pauses'), args.scope) == 0 then
  return false
end
for _, work in ipairs(call('SMEMBERS', key('parked'))) do
  if args.scope == '*' or args.scope == work or args.scope == account_of(work) then
    call('SREM', key('parked'), work)
    schedule(work, now)
  end
end
add_to_history(args.audit)
return true
