"""What a person has stopped stays stopped when Redis is emptied or rewound."""

import pytest

from faults.backup import Backup
from faults.checks import succeeds
from harness.resources import user
from harness.waiting import wait_until

STOPS = r".*/stops\.json"


@pytest.fixture(params=["emptied", "rewound", "emptied on the oldest Redis"])
def loss(request, fleet):
    """A call marks a moment. Calling its result makes Redis forget at least what followed."""
    if "oldest" in request.param:
        fleet.redis.downgrade()
    if request.param == "rewound":
        return lambda: Backup(fleet.redis).restore
    return lambda: fleet.redis.client.flushall


def test_a_pause_holds_repeated_and_new_events_until_it_is_ended_and_then_stays_ended(fleet, loss):
    fleet.up()
    succeeds(fleet.client.put(user("ann")))
    forget = loss()
    assert fleet.tfleet("pause", "prod", "--actor", "sre").code == 0
    held = fleet.client.put(user("bob"))
    assert held.result()["reason"] == "paused"

    forget()

    repeated = fleet.client.send(held.event)
    assert repeated.result()["message"] == "prod is paused by sre"
    assert succeeds(fleet.client.put(user("cat", "dev")))
    assert fleet.prod.users() == {"ann"}

    forget = loss()
    assert fleet.tfleet("resume", "prod").code == 0
    succeeds(repeated)
    forget()
    succeeds(fleet.client.put(user("dan")))
    assert fleet.prod.users() == {"ann", "bob", "dan"}


def test_a_cancelled_change_and_a_rejected_plan_are_not_applied(fleet, loss):
    fleet.configure(accounts={"dev": {"approval": "changes"}})
    [worker] = fleet.up()
    plan = fleet.client.put(user("ann", "dev")).result()["plan_id"]
    with fleet.rule("hold_then_drop", action="CreateUser", times=1) as rule:
        fleet.client.put(user("bob"))
        rule.wait()
        worker.kill()
    forget = loss()
    assert fleet.tfleet("cancel", "prod").code == fleet.tfleet("reject", plan).code == 0

    forget()
    fleet.configure(accounts={"dev": {"approval": None}})
    fleet.worker()

    succeeds(fleet.client.put(user("cat")))
    succeeds(fleet.client.put(user("dan", "dev")))
    for account in ("prod", "dev"):
        fleet.client.command("stack.reconcile", scope=account, repair=True).result()
    assert (fleet.prod.users(), fleet.dev.users()) == ({"cat"}, {"dan"})


def test_a_halted_rollout_reaches_no_further_wave(fleet, loss):
    fleet.configure(
        accounts={"dev": {"labels": {"ring": "canary"}}}, rollout={"waves": [{"ring": "canary"}]}
    )
    fleet.dispatcher()
    sent = fleet.client.put(user("ann", "dev", "prod"))
    rollout = sent.accepted()["answer"]["rollout_id"]
    forget = loss()
    assert fleet.client.ask("stack.cancel", scope="prod")["halted_rollouts"] == [rollout]

    forget()
    fleet.worker()

    repeated = fleet.client.send(sent.event)
    assert repeated.results()["prod/iam"]["reason"] == "rollout_halted"
    assert fleet.prod.users() == set()


def test_with_the_bucket_away_stopping_works_says_so_and_is_saved_later(fleet):
    fleet.up()
    with fleet.rule("deny", action="PutObject", key=STOPS):
        paused = fleet.tfleet("pause", "prod")
        assert (paused.code, "only in Redis" in paused.stderr) == (0, True), paused
        assert fleet.client.put(user("ann")).result()["reason"] == "paused"

    wait_until(lambda: f"{fleet.name}/stops.json" in fleet.stored_keys(), "the pause to be saved")
    fleet.redis.client.flushall()
    assert fleet.client.put(user("ann")).result()["reason"] == "paused"


def test_nothing_runs_while_an_emptied_redis_cannot_get_the_stops_back(fleet):
    [worker] = fleet.up()
    assert fleet.tfleet("pause", "prod").code == 0
    with fleet.rule("deny", key=STOPS):
        fleet.redis.client.flushall()
        fleet.client.put(user("ann"))
        worker.wait_for_log("run finished")
    assert fleet.prod.users() == set()


def test_an_old_event_that_is_repeated_does_not_overwrite_a_newer_one(fleet):
    fleet.up()
    old = fleet.client.put(user("ann", tags={"v": "1"}))
    succeeds(old)
    succeeds(fleet.client.put(user("ann", tags={"v": "2"})))

    fleet.redis.client.flushall()

    assert fleet.client.send(old.event).result()["status"] == "superseded"
    assert fleet.prod.tags("ann") == {"v": "2"}
