"""The faults. Each runs in a thread of its own, and repairs what it broke before it returns."""

from collections.abc import Callable
from random import Random

from chaos.stage import Stage

type Injection = Callable[[Stage, Random], None]


class MissedError(Exception):
    """There was nothing for the fault to strike, so it does not count and is tried again."""
