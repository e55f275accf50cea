"""Two workers never run one stack at once."""

import json
import time

from harness.resources import user

LEASE_SECONDS = 4


def test_a_second_worker_leaves_a_running_stack_alone(fleet):
    # With one slot each, every job goes to the idle worker while the other is held.
    fleet.configure(worker={"concurrency": 1, "lease": f"{LEASE_SECONDS}s"})
    fleet.up(workers=2)
    client = fleet.client

    with fleet.rule("hold_before", fleet.prod, action="CreateUser", times=1) as rule:
        first = client.put(user("ann"))
        rule.wait()
        second = client.put(user("bob"))
        second.accepted()
        outlast_one_lease(fleet, "tfleet:1:lease:prod/iam")

        # The dispatcher would not dispatch this job, but a broker may deliver one twice.
        job = {"format": 1, "account": "prod", "stack": "iam"}
        client.channel.basic_publish("", "tfleet.jobs", json.dumps(job))
        # Jobs are taken in order, so this result shows that the idle worker has seen the duplicate.
        assert client.put(user("cat", "dev")).result()["status"] == "applied"

        assert len(fleet.logs("run started", account="prod")) == 1
        assert fleet.prod.users() == set()

    assert (first.result()["status"], second.result()["status"]) == ("applied", "applied")
    assert [call.key for call in fleet.calls(fleet.prod, action="CreateUser")] == ["ann", "bob"]
    fleet.assert_converged(user("ann"), user("bob"))


def outlast_one_lease(fleet, key):
    """Waits until the lease has been renewed past the expiry that it has now, by one holder."""
    redis = fleet.redis.client
    holder, expiry = redis.get(key), redis.pexpiretime(key) / 1000
    fleet.client.wait_until(lambda: time.time() > expiry, "the lease's first expiry")
    assert holder is not None
    assert redis.get(key) == holder
