"""Kills what the harness started, should the harness itself die before it can.

Runs as a program of its own. It reads `+GROUP` and `-GROUP` lines, and its input ends only when
the harness is gone.
"""

import os
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
