"""A one-record change and a drift check, in zones of 1,000 and 10,000 records."""

from dataclasses import dataclass

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, Series
from bench.memory import peak_memory
from harness.fleet import Fleet
from harness.hosted import with_hosts
from harness.process import Json, Process
from harness.resources import record, zone

DOMAIN = "example.org"
ADOPTION_TIMEOUT = 4 * 3600


@dataclass(frozen=True)
class Cost:
    """Of one kind of work in a zone of one size."""

    calls: Series
    time: Series
    memory: Series

    @classmethod
    def at(cls, size: int) -> "Cost":
        return cls(*(Series(f"{size:,} records", unit) for unit in ("calls", "s", "MB")))

    def sample(self, fleet: Fleet, workers: list[Process], declared: Json, status: str) -> None:
        since = fleet.cloud.mark()
        with peak_memory(self.memory, workers), self.time.timing():
            result = fleet.client.put(declared).result(timeout=TIMEOUT)
        assert result["status"] == status, result
        self.calls.samples.append(len(fleet.calls(fleet.prod, since, service="route53")))


@dataclass(frozen=True)
class Growth(Figure):
    """`ours` is the large zone and `theirs` the small one: there is no peer."""

    def __str__(self) -> str:
        return "\n".join(
            [self.work, *(f"  {line}" for line in (self.theirs, self.ours, *self.notes))]
        )


def measure(setup: Setup) -> list[Figure]:
    small, large = (costs(setup, size) for size in (setup.size(1000, 3), setup.size(10_000, 12)))
    works = {
        "A one-record change": "the provider sleeps 15 s of this, after its write",
        "A drift check": "at the default route53_rate",
    }
    figures: list[Figure] = []
    for (work, note), few, many in zip(works.items(), small, large, strict=True):
        figures += [
            Growth(f"{work}: calls to Route 53", many.calls, few.calls),
            Growth(f"{work}: time from event to result", many.time, few.time, notes=[note]),
            Growth(
                f"{work}: peak private memory of a worker and its children", many.memory, few.memory
            ),
        ]
    return figures


def costs(setup: Setup, size: int) -> tuple[Cost, Cost]:
    change, check = Cost.at(size), Cost.at(size)
    with Fleet(setup.services) as fleet:
        hosted, records = with_hosts(fleet.prod, DOMAIN, size)
        fleet.dispatcher()
        adopt(fleet, zone(DOMAIN, *records, adopt=True))
        # A new worker, so that neither the adoption's memory nor its rate counts.
        workers = [fleet.worker()]
        fleet.client.put(zone(DOMAIN, *records, adopt=True)).result(timeout=TIMEOUT)

        for turn in range(setup.rounds):
            address = f"198.51.100.{turn}"
            changed = zone(DOMAIN, record("host0", "A", address), *records[1:], adopt=True)
            change.sample(fleet, workers, changed, "applied")
            assert hosted.answers("host0") == {"A": [address]}
            check.sample(fleet, workers, changed, "unchanged")
    return change, check


def adopt(fleet: Fleet, declared: Json) -> None:
    worker = fleet.worker(
        accounts={"prod": {"route53_rate": 10_000}}, terraform={"timeout": f"{ADOPTION_TIMEOUT}s"}
    )
    result = fleet.client.put(declared).result(timeout=ADOPTION_TIMEOUT)
    assert result["status"] == "applied", result
    worker.close()
