-- Lets another run of the account start, while this one keeps its lease and only waits.
if has_lease(args.work, args.run) then
  local account = account_of(args.work)
  call('SADD', key('yielded', account), args.work)
  look_at_account(account)
end
return true
