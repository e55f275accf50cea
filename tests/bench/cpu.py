"""CPU time, which other work on the machine distorts much less than it does wall time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

from bench.figures import Series
from harness.process import Process


@contextmanager
def cpu_time(series: Series, roots: Sequence[Process]) -> Iterator[None]:
    """Of some services and all that they have started, whether it still runs or not."""
    before = sum(map(_spent, roots))
    yield
    series.samples.append(sum(map(_spent, roots)) - before)


@contextmanager
def commands_cpu_time(series: Series) -> Iterator[None]:
    """Of the commands that end within the block."""
    before = psutil.Process().cpu_times()
    yield
    after = psutil.Process().cpu_times()
    series.samples.append(sum(after[2:4]) - sum(before[2:4]))


def _spent(root: Process) -> float:
    total = 0.0
    for process in (psutil.Process(root.pid), *root.descendants()):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
