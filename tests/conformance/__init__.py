"""A run against AWS itself, for whoever has two spare accounts. `scripts/conformance` starts it."""
