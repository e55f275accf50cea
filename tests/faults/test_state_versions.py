"""`tfleet state`."""

import json

import pytest

from faults.checks import assert_settled, done, names_in, succeeds
from harness.resources import user
from harness.services import BUCKET

USERS = [user("ann"), user("bob"), user("cat")]


@pytest.fixture
def versions(fleet):
    """What is saved once the users have been added one by one."""
    fleet.up()
    for each in USERS:
        succeeds(fleet.client.put(each))
    return fleet.tfleet("state", "list", "prod/iam", "--json").lines


def shown(fleet, *version):
    return json.loads(fleet.tfleet("state", "show", "prod/iam", *version).stdout)


def test_the_state_from_before_each_apply_is_listed_newest_first(fleet, versions):
    states = [shown(fleet, each["version"]) for each in versions[:2]]

    assert [names_in(state) for state in states] == [["ann", "bob"], ["ann"]]
    assert [state["serial"] for state in states] == [each["serial"] for each in versions[:2]]
    assert shown(fleet) == fleet.state(fleet.prod, "iam")


def test_a_restore_is_a_new_serial_and_can_be_undone(fleet, versions):
    before = fleet.state(fleet.prod, "iam")

    restore = fleet.tfleet("state", "restore", "prod/iam", versions[1]["version"], "--actor", "sre")

    assert (restore.code, fleet.history()[-1]) == (0, ("sre", "restore_state"))
    restored = fleet.state(fleet.prod, "iam")
    assert names_in(restored) == ["ann"]
    assert restored["serial"] > before["serial"]
    newest = fleet.tfleet("state", "list", "prod/iam", "--json").lines[0]
    assert shown(fleet, newest["version"]) == before


def test_a_ruined_state_is_restored_and_the_next_run_finds_what_it_lacks(fleet, versions):
    fleet.s3.put_object(Bucket=BUCKET, Key=fleet.key(fleet.prod, "iam"), Body=b"{ruined")

    restore = fleet.tfleet("state", "restore", "prod/iam", versions[0]["version"])

    assert restore.code == 0, restore
    assert succeeds(fleet.client.put(user("dan")))["changes"]["import"] == 1
    assert done(fleet, "DeleteUser") == []
    assert_settled(fleet, *USERS, user("dan"))


def test_a_restore_is_refused_while_a_run_holds_the_lease(fleet, versions):
    with fleet.rule("hold_before", action="CreateUser") as rule:
        sent = fleet.client.put(user("dan"))
        rule.wait()
        before = fleet.state(fleet.prod, "iam")
        restore = ("state", "restore", "prod/iam", versions[1]["version"])
        assert fleet.tfleet(*restore, worker={"lock_patience": "1s"}).code == 1
        assert fleet.state(fleet.prod, "iam") == before

    assert succeeds(sent)["attempts"] == 1
    assert_settled(fleet, *USERS, user("dan"))
