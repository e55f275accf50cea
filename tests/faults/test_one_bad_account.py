"""One account's trouble stays in that account."""

import pytest

from faults.checks import assert_settled, succeeds
from harness.resources import user, zone


@pytest.mark.parametrize("effect", ["throttle", "unavailable"])
def test_a_failing_account_is_retried_while_others_are_served(fleet, effect):
    fleet.configure(worker={"concurrency": 1, "max_attempts": 100})
    [worker] = fleet.up()

    with fleet.rule(effect, fleet.prod, service="iam"):
        troubled = fleet.client.put(user("ann"))
        worker.wait_for_log("run started", account="prod", count=2)
        succeeds(fleet.client.put(user("bob", "dev")))
        assert troubled.received("result") == []

    assert succeeds(troubled)["attempts"] > 1
    assert fleet.dev.users() == {"bob"}
    assert_settled(fleet, user("ann"))


def test_a_throttled_account_backs_off_as_a_whole(fleet):
    fleet.configure(worker={"concurrency": 1, "retry_initial": "1h", "retry_max": "1h"})
    [worker] = fleet.up()

    with fleet.rule("throttle", fleet.prod, service="iam") as rule:
        fleet.client.put(user("ann"))
        rule.wait()
        worker.wait_until(lambda: fleet.status()["prod/iam"]["phase"] == "due", "the backoff")

    fleet.client.put(zone("example.org")).accepted()
    # Jobs are taken in order, so the zone would have gone first.
    succeeds(fleet.client.put(user("bob", "dev")))
    assert len(worker.logs("run started", account="prod")) == 1
    assert (fleet.prod.users(), fleet.prod.zones()) == (set(), [])


def test_an_account_that_stays_down_fails_with_a_result(fleet):
    fleet.configure(worker={"max_attempts": 2})
    fleet.up()

    with fleet.rule("unavailable", fleet.prod, service="iam"):
        results = fleet.client.put(user("ann", "prod", "dev")).results()

    failed = results["prod/iam"]
    assert (failed["status"], failed["reason"]) == ("failed", "aws_unavailable")
    assert (failed["attempts"], results["dev/iam"]["status"]) == (2, "applied")
    assert (fleet.prod.users(), fleet.dev.users()) == (set(), {"ann"})


def test_a_thousand_waiting_stacks_delay_another_account_by_one_run(fleet):
    fleet.configure(worker={"concurrency": 1}, accounts={"prod": {"max_concurrent_runs": 1}})
    fleet.dispatcher()
    # A real zone takes half a minute. Refused, it takes its turn in the queue just the same.
    fleet.rule("deny", fleet.prod, service="route53")
    for batch in range(10):
        fleet.client.put(*(zone(f"z{batch}-{n}.example.org") for n in range(100))).accepted()
    sent = fleet.client.put(user("bob", "dev"))
    fleet.client.wait_until(lambda: fleet.client.depth("tfleet.jobs") >= 2, "both accounts' jobs")

    worker = fleet.worker()

    succeeds(sent)
    assert [line["account"] for line in worker.logs("run started")][:2] == ["prod", "dev"]
    assert fleet.dev.users() == {"bob"}
