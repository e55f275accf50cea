-- Remembers what a command was answered, so that a repeat is not carried out again.
open_event(args.receipt)
return true
