"""A search among 1,000,000 records, and among a tenth as many."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import psutil

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.process import Json
from harness.resources import put_event, record, zone

REQUESTS = 20
MEMORY_LIMIT = 1 << 30


class Contender:
    """A dispatcher and no worker, since a search reads only what the ledger has."""

    def __init__(self, fleet: Fleet, accounts: int) -> None:
        self.fleet = fleet
        fleet.add_accounts(*(f"account{n}" for n in range(accounts - len(fleet.accounts))))
        fleet.configure(http={"rate": 10_000, "burst": 10_000})
        self.dispatcher = fleet.dispatcher()
        self.api = fleet.api(self.dispatcher)

    def send(self, events: list[Json]) -> None:
        for sent in [self.fleet.client.send(event, confirm=False) for event in events]:
            sent.accepted(TIMEOUT)

    def add_records(self, each: int) -> None:
        for number, account in enumerate(self.fleet.accounts):
            records = (record(f"host{n}", "A", address(number * each + n)) for n in range(each))
            self.send([put_event(zone(f"zone{number}.example", *records, account=account))])

    def peak_memory(self) -> int:
        """Linux keeps the most that a process has ever had."""
        process = psutil.Process(self.dispatcher.pid)
        if not psutil.LINUX:
            return int(process.memory_info().rss)
        with Path(f"/proc/{process.pid}/status").open() as status:
            return 1024 * next(int(it.split()[1]) for it in status if it.startswith("VmHWM"))


def address(number: int) -> str:
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def milliseconds(request: Callable[[], object], times: int = REQUESTS) -> float:
    def once() -> float:
        began = time.perf_counter()
        request()
        return 1000 * (time.perf_counter() - began)

    return median(once() for _ in range(times))


def measure(setup: Setup) -> list[Figure]:
    accounts, each = setup.size(1000, 5), setup.size(1000, 100)
    queries = {
        "an address": (address(accounts * each // 20), 1),
        "a host name": ("HOST7.zone3.example", 1),
        "what is not there": ("missing.example.org", 0),
    }
    series: dict[str, list[Series]] = {work: [] for work in queries}
    notes = []
    with ExitStack() as stack:
        for size in (each, each // 10):
            contender = Contender(stack.enter_context(Fleet(setup.services)), accounts)
            contender.add_records(size)

            def search(text: str, hits: int, contender: Contender = contender) -> None:
                assert len(contender.api.get("search", q=text).ok["items"]) == hits

            first = milliseconds(lambda: search("missing", 0), 1) / 1000
            for work, query in queries.items():
                samples = [milliseconds(lambda: search(*query)) for _ in range(setup.rounds)]  # noqa: B023
                series[work].append(Series(f"{accounts * size:,} records", "ms", samples))
            peak = contender.peak_memory()
            assert peak < MEMORY_LIMIT, f"the dispatcher has used {peak >> 20} MiB"
            notes.append(
                f"{accounts * size:,} records: the first search took {first:.1f} s, "
                f"and the dispatcher's memory peaked at {peak >> 20} MiB"
            )
    return [
        Figure(f"Search: {work}", large, small, RatioAtMost(3, 1.5), notes if hits == 0 else [])
        for (work, (large, small)), (_, hits) in zip(series.items(), queries.values(), strict=True)
    ]
