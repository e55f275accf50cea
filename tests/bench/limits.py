"""The dispatcher's time and memory for large events, within the limits and past them."""

import json
import re
import resource
from collections.abc import Callable
from pathlib import Path

import psutil

from bench.common import Setup
from bench.figures import AtMost, Figure, RatioAtMost, Series
from faults.large import ALL, DISPATCHER_MEMORY, PAST_A_LIMIT, add_live_accounts
from harness.fleet import Fleet
from harness.modules import module
from harness.process import Json
from harness.resources import put_event, record, user, zone

WITHIN: dict[str, Callable[[int], list[Json]]] = {
    "records in a zone": lambda n: [
        zone("example.org", *(record(f"r{i}", "A", "192.0.2.1") for i in range(n)))
    ],
    "users": lambda n: [user(f"u{i}") for i in range(n // 2)],
    "users in 1,000 accounts": lambda n: [user(f"u{i}", ALL) for i in range(n // 250)],
    "modules in a chain": lambda n: [
        module(f"m{i}", "#", depends_on=[f"m{i + 1}"]) for i in range(n // 10)
    ],
}


def measure(setup: Setup) -> list[Figure]:
    usual, figures = setup.size(1000, 250), []
    for name, resources in WITHIN.items():
        times, peaks = ([Series(it, unit) for it in ("ten times", "usual")] for unit in ("s", "MB"))
        for _ in range(setup.rounds):
            for size, time, peak in zip((10 * usual, usual), times, peaks, strict=True):
                assert send(setup, resources(size), time, peak) in (200, 202)
        for what, (ours, theirs) in (("time", times), ("memory", peaks)):
            figures.append(Figure(f"Intake of {name}: {what}", ours, theirs, RatioAtMost(15, 10)))

    second = Series("the most that is allowed", "s", [1])
    for name, hostile in PAST_A_LIMIT.items():
        time, peak = (
            Series("until it is refused", "s"),
            Series("the dispatcher's peak memory", "MB"),
        )
        assert send(setup, hostile(), time, peak) == 422
        figures.append(Figure(f"Past a limit: {name}", time, second, AtMost(1, 0.25), [str(peak)]))
    return figures


def send(setup: Setup, resources: list[Json], time: Series, peak: Series) -> int:
    """Posts one event to a new dispatcher, and gives the status."""
    body = json.dumps(put_event(*resources), separators=(",", ":")).encode()
    with Fleet(setup.services) as fleet:
        add_live_accounts(fleet)
        dispatcher = fleet.dispatcher()
        psutil.Process(dispatcher.pid).rlimit(resource.RLIMIT_DATA, (DISPATCHER_MEMORY,) * 2)
        with time.timing():
            status = fleet.api(dispatcher).post("events", body).status
        [kilobytes] = re.findall(
            r"VmHWM:\s*(\d+)", Path(f"/proc/{dispatcher.pid}/status").read_text()
        )
        peak.samples.append(int(kilobytes) / 1000)
    return status
