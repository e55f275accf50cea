"""One user changes in 1,000 accounts (or --accounts), against a tenth as many."""

from dataclasses import dataclass

from bench.common import TIMEOUT, Setup, applied, check_tag, tagged
from bench.cpu import cpu_time
from bench.figures import Figure, RatioAtMost, Series
from bench.memory import peak_memory
from harness.fleet import Fleet


@dataclass(frozen=True)
class Cost:
    wall: Series
    cpu: Series
    memory: Series


def measure(setup: Setup) -> list[Figure]:
    count = setup.size(setup.accounts, 2)
    # A provider grows until `pool_max_runs` ends it, so the small fleet needs several turns.
    few = change_in(setup, max(1, count // 10), turns=setup.size(5, 1))
    many = change_in(setup, count, turns=1)
    work = f"One user changes in {count:,} accounts"
    return [
        Figure(work, many.wall, few.wall, RatioAtMost(11, 10)),
        Figure(f"{work}: CPU time of the services and their children", many.cpu, few.cpu),
        Figure(f"{work}: their peak private memory", many.memory, few.memory, RatioAtMost(1, 1)),
    ]


def change_in(setup: Setup, count: int, turns: int) -> Cost:
    cost = Cost(*(Series(f"{count:,} accounts", unit) for unit in ("s", "s", "MB")))
    with Fleet(setup.services) as fleet:
        accounts = fleet.add_accounts(*(f"account{number}" for number in range(count)))
        services, patience = [fleet.dispatcher(), fleet.worker()], TIMEOUT + 5 * count
        applied(fleet.client.put(tagged("bot", 0, *accounts)), patience)
        with peak_memory(cost.memory, services):
            for version in range(1, turns + 1):
                with cpu_time(cost.cpu, services), cost.wall.timing():
                    applied(fleet.client.put(tagged("bot", version, *accounts)), patience)
        check_tag("bot", turns, *accounts)
    return cost
