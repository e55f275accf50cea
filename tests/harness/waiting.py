"""Every wait is for a signal, and has a deadline."""

import os
import time
from collections.abc import Callable

DEADLINE = float(os.environ.get("TFLEET_TEST_DEADLINE", "300"))
"""Generous, since it only bounds a failure: scenarios share two cores with each other."""


def wait_until[T](signal: Callable[[], T | None], what: str, timeout: float = DEADLINE) -> T:
    """Returns the first true value of `signal`."""
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := signal()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.1)
    return value
