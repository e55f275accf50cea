"""Redis is emptied or rewound, under `deletion = "allow"`."""

import pytest

from faults.backup import Backup
from faults.checks import assert_settled, done, succeeds
from harness.resources import user


@pytest.fixture(params=["emptied", pytest.param("rewound", marks=pytest.mark.soak)])
def lose_data(request, fleet):
    """Starts a fleet that has ann. Calling it makes Redis forget at least all that came later."""
    fleet.up()
    succeeds(fleet.client.put(user("ann", revision=1)))
    return (
        Backup(fleet.redis).restore if request.param == "rewound" else fleet.redis.client.flushall
    )


@pytest.mark.parametrize("lose_data", ["emptied", "rewound"], indirect=True)
def test_what_redis_forgot_is_not_deleted_or_reverted(fleet, lose_data):
    ann = user("ann", tags={"team": "dns"}, revision=2)
    succeeds(fleet.client.put(ann, user("bob")))

    lose_data()

    for name in ("cat", "dan"):
        assert succeeds(fleet.client.put(user(name)))["status"] == "applied"
    assert done(fleet, "DeleteUser") == []
    assert_settled(fleet, ann, user("bob"), user("cat"), user("dan"))


def test_a_deletion_that_is_asked_for_afterwards_needs_no_approval(fleet, lose_data):
    succeeds(fleet.client.put(user("bob")))

    lose_data()
    succeeds(fleet.client.put(user("cat")))

    assert fleet.client.delete("iam_user", "bob").result()["status"] == "applied"
    assert_settled(fleet, user("ann"), user("cat"))


def test_a_deleted_user_does_not_come_back(fleet, lose_data):
    succeeds(fleet.client.delete("iam_user", "ann", revision=3))

    lose_data()

    assert fleet.client.put(user("ann", revision=2)).result()["status"] == "superseded"
    succeeds(fleet.client.put(user("bob")))
    assert done(fleet, "CreateUser") == ["ann", "bob"]
    assert_settled(fleet, user("bob"))


def test_an_event_that_was_lost_in_mid_run_can_be_repeated(fleet, lose_data):
    with fleet.rule("hold_after", action="CreateUser", times=1) as rule:
        lost = fleet.client.put(user("bob"))
        rule.wait()
        lose_data()
        repeated = fleet.client.send(lost.event)
        repeated.accepted()

    succeeds(repeated)
    assert (done(fleet, "CreateUser"), done(fleet, "DeleteUser")) == (["ann", "bob"], [])
    assert_settled(fleet, user("ann"), user("bob"))


def test_rebuild_refills_the_ledger_from_the_manifests(fleet):
    [worker] = fleet.up()
    ann = user("ann", "prod", "dev", revision=5)
    fleet.client.put(ann, user("bob", "prod", "staging")).results()
    worker.stop()  # It would do the same unasked.
    fleet.redis.client.flushall()

    assert fleet.tfleet("rebuild").code == 0

    assert fleet.status().keys() == {"prod/iam", "staging/iam", "dev/iam"}
    # Only a ledger that knows the revisions, and who is where, can give these two answers.
    assert fleet.client.put(user("ann", revision=5)).rejected()["errors"][0]["path"] == "/revision"
    delete = fleet.client.delete("iam_user", "ann")
    fleet.worker()
    assert delete.statuses() == {"prod/iam": "applied", "dev/iam": "applied"}
    assert (fleet.staging.users(), fleet.dev.users()) == ({"bob"}, set())
    assert_settled(fleet, user("bob", "prod", "staging"))


def test_a_delete_that_reaches_an_empty_ledger_is_carried_out_all_the_same(fleet):
    [worker] = fleet.up()
    succeeds(fleet.client.put(user("ann"), user("bob")))
    worker.stop()
    fleet.redis.client.flushall()

    fleet.client.delete("iam_user", "bob").accepted()
    fleet.worker().wait_for_log("run finished")

    assert_settled(fleet, user("ann"))
