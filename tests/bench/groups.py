"""Showing and approving a change that is held in 1,000 accounts, and in a tenth as many."""

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.resources import record


def review(fleet: Fleet, accounts: int) -> Series:
    """Zones need no terraform, so their plans are quick to come by. The plans are held by a worker,
    which then stops, so that applying them takes nothing from the approval."""
    fleet.add_accounts(
        *(f"account{number}" for number in range(accounts)),
        approval="changes",
        labels={"in": "bench"},
    )
    fleet.dispatcher()
    worker = fleet.worker()
    spec = {"records": [record("www", "A", "192.0.2.1")]}
    zone = {
        "kind": "route53_zone",
        "name": "example.org",
        "accounts": {"in": "bench"},
        "spec": spec,
    }
    results = fleet.client.put(zone).results(timeout=TIMEOUT)
    [change] = {result["change_id"] for result in results.values()}
    worker.close()

    series = Series(f"{accounts} plans", "s")
    with series.timing():
        [group] = fleet.tfleet("plan", change, "--json").lines
        [decided] = fleet.tfleet("approve", group["group_id"], "--json").lines
    assert len(decided["stacks"]) == accounts, decided
    return series


def measure(setup: Setup) -> list[Figure]:
    accounts, series = setup.size(1000, 20), []
    for count in (accounts, accounts // 10):
        with Fleet(setup.services) as fleet:
            series.append(review(fleet, count))
    return [Figure("Show and approve a change", series[0], series[1], RatioAtMost(11, 10))]
