-- Stores the patterns of a change's groups with one digest, unless they have changed since they were read.
local patterns = key('patterns', args.change)
if not unchanged(call('HGET', patterns, args.digest), args.expected) then
  return false
end
call('HSET', patterns, args.digest, args.patterns)
call('PEXPIRE', patterns, args.keep)
return true
