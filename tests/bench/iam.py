"""A drift check of an account with 1,000 users, against terraform's own refresh."""

from bench.common import TIMEOUT, Setup, breakdown
from bench.figures import AtMost, Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.plain import Plain
from harness.resources import group
from harness.sandbox import finish
from harness.specs import prod_user


def measure(setup: Setup) -> list[Figure]:
    count = setup.size(1000, 8)
    resources = [group("staff"), *(prod_user(f"u{n}", groups=["staff"]) for n in range(count))]
    times = Series("tfleet reconcile", "s"), Series("tofu plan", "s")
    calls = Series("tfleet reconcile", "calls"), Series("tofu plan", "calls")
    results = []
    with Fleet(setup.services) as fleet:
        fleet.up()
        assert fleet.client.put(*resources).result(timeout=TIMEOUT)["status"] == "applied"
        plain = Plain(fleet, fleet.prod, "iam", fleet.render(*resources)["prod/iam"])
        plain.init()

        for _ in range(setup.rounds):
            since = fleet.cloud.mark()
            with times[0].timing():
                results.append(fleet.tfleet("reconcile", "prod/iam", "--json").result)
            assert results[-1]["status"] == "unchanged", results[-1]
            calls[0].samples.append(len(fleet.calls(fleet.prod, since)))

            since = fleet.cloud.mark()
            with times[1].timing():
                planned = finish(plain.start("plan", "-detailed-exitcode"), TIMEOUT)
            assert planned.code == 0, planned
            calls[1].samples.append(len(fleet.calls(fleet.prod, since, service="iam|sts")))

    work = f"A check of {count:,} users, each in a group"
    steps = [breakdown(results, times[0].samples)]
    return [
        Figure(work, *times, RatioAtMost(0.1, 0.05), steps),
        Figure("Calls to AWS for that check", *calls, AtMost(30, 30)),
    ]
