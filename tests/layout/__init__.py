"""Checks which Rust modules import which. `rules.py` states the rules.

It reads only source files, so it needs no build and no services: `python -m layout`.
"""
