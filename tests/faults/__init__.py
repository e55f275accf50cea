"""One fault at a time, at an exact step, on the real processes. `chaos` mixes them at random."""
