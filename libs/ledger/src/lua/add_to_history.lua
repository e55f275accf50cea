-- Stores audit entries for an action that changes nothing else in the ledger.
add_to_history(args.audit)
return true
