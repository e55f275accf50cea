"""The faults. Each runs in a thread of its own, and repairs what it broke before it returns."""

from collections.abc import Callable
from random import Random

from chaos.stage import Stage

type Injection = Callable[[Stage, Random], None]


class NoTargetError(Exception):
    """The fault found no target, so it does not count and is tried again."""
