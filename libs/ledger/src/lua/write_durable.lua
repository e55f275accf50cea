-- Writes durable values, with no event.
return write_durable(args.durable)
