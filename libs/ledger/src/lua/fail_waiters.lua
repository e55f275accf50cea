-- Gives a final result to waiters that the worker with the lease cannot read.
if not has_lease(args.work, args.run) then
  return false
end
for _, event in ipairs(args.events) do
  finish_waiter(args.work, event, args.result)
end
return true
