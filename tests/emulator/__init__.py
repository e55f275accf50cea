"""AWS on loopback: moto, with a log of every call and rules that fail or hold chosen calls.

`emulator.extension` adds what moto lacks, above all what spans two accounts.

`python -m emulator PORT` serves it. Tests use it through `harness.cloud`.
"""
