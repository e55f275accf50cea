"""A worker gets SIGTERM."""

from signal import SIGTERM

from faults.checks import (
    assert_all_die,
    assert_settled,
    done,
    names_in,
    succeeds,
    wait_for_readiness,
)
from harness.resources import user


def test_a_draining_worker_finishes_its_run_and_takes_no_other(fleet):
    [worker] = fleet.up()
    client = fleet.client

    with fleet.rule("hold_before", action="CreateUser", times=1) as rule:
        running = client.put(user("ann"))
        rule.wait()
        worker.signal(SIGTERM)
        wait_for_readiness(fleet, 503, worker)
        later = client.put(user("bob", "dev"))
        client.wait_until(lambda: client.depth("tfleet.jobs"), "the job to wait in the queue")

    assert worker.wait() == 0
    assert succeeds(running)["attempts"] == 1
    assert worker.logs("run started", account="dev") == []

    fleet.worker()
    succeeds(later)
    assert fleet.dev.users() == {"bob"}
    assert_settled(fleet, user("ann"))


def test_a_run_that_outlasts_the_drain_saves_its_state_and_is_requeued(fleet):
    fleet.dispatcher()
    # No test waits out this lease, so the next worker can only have been handed the stack.
    worker = fleet.worker(worker={"drain": "500ms", "lease": "1h"}, terraform={"parallelism": 1})

    with fleet.rule("hold_then_drop", action="CreateUser", skip=1, times=1) as rule:
        sent = fleet.client.put(user("ann"), user("bob"))
        rule.wait()
        family = worker.descendants()
        assert worker.stop() == 0
        assert_all_die(family)

    [created] = fleet.prod.users()
    assert names_in(fleet.state(fleet.prod, "iam")) == [created]

    fleet.worker()
    changes = succeeds(sent)["changes"]
    assert (changes["create"], changes["import"]) == (2, 0)
    assert done(fleet, "CreateUser") == ["ann", "bob"]
    assert_settled(fleet, user("ann"), user("bob"))
