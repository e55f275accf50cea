"""AWS calls to change one record in a zone of 300."""

from bench.common import Setup, applied
from bench.figures import AtMost, Figure, Series
from harness.fleet import Fleet
from harness.plain import Plain
from harness.process import Json
from harness.resources import record, zone

STACK = "route53/example.org"


def measure(setup: Setup) -> list[Figure]:
    count = setup.size(300, 3)
    ours, theirs = Series("tfleet", "calls"), Series("tofu plan, apply", "calls")

    def with_first(address: str) -> Json:
        others = (record(f"host{number}", "A", "192.0.2.1") for number in range(1, count))
        return zone("example.org", record("host0", "A", address), *others)

    with Fleet(setup.services) as fleet:
        fleet.up()
        applied(fleet.client.put(with_first("192.0.2.1")))

        def count_calls(series: Series, since: int, address: str) -> None:
            # The state bucket is left out on both sides: Route 53's rate limit is what is scarce.
            series.samples.append(len(fleet.calls(since=since, service="(?!s3$).*")))
            assert fleet.prod.values("example.org")["host0.example.org", "A"] == [address]

        since = fleet.cloud.mark()
        applied(fleet.client.put(with_first("192.0.2.2")))
        count_calls(ours, since, "192.0.2.2")

        rendered = fleet.render(with_first("192.0.2.3"))[f"prod/{STACK}"]
        plain = Plain(fleet, fleet.prod, STACK, rendered)
        plain.init()
        since = fleet.cloud.mark()
        plain.check("plan", "-out=plan")
        plain.check("apply", "plan")
        count_calls(theirs, since, "192.0.2.3")

    work = f"One record changes in a zone of {count}: calls to Route 53 and STS"
    return [Figure(work, ours, theirs, AtMost(20, 8))]
