"""AWS on loopback: moto, with a log of every call and rules that fail or hold chosen calls.

`python -m emulator PORT` serves it. Tests use it through `harness.cloud`.
"""
