-- Sets a key, if it has the expected value or nothing is expected.
if args.expected and call('GET', args.key) ~= args.expected then
  return false
end
call('SET', args.key, args.value)
if args.ttl then
  call('PEXPIRE', args.key, args.ttl)
end
return true
