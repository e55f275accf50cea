-- Stores a command's answer, so that a repeat of the command is not carried out again.
open_event(args.receipt)
return true
