"""A fleet under steady events and random faults, and a checker of what it did.

`workload` and `schedule` turn a seed into events and faults. `experiment` plays them on a `stage`
and records a `history`, of which `checker` is a pure function. A seed fixes what is sent and
injected, and when; how the processes interleave is up to the machine.
"""
