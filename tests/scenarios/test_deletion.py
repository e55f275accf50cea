"""Nothing is deleted without the account's policy, a flag or an approval."""

import pytest

from harness.resources import user
from scenarios.checks import changes, verdict

DELETE_ANN = {"address": "aws_iam_user.ann", "action": "delete"}


def test_run_holds_a_deletion_until_it_is_allowed(sandbox):
    sandbox.run(user("ann"))

    held = sandbox.run(user("bob"), flags=["--prune"])

    assert (held.code, verdict(held.result)) == (
        3,
        ("awaiting_approval", "deletion_needs_approval"),
    )
    assert DELETE_ANN in held.result["resources"]
    assert "ann" in sandbox.prod.users()

    assert sandbox.run(user("bob"), flags=["--prune", "--allow-deletion"]).code == 0
    assert sandbox.prod.users() == {"bob"}
    sandbox.assert_converged(user("bob"))


def test_deny_blocks_a_deletion_whatever_the_flags(sandbox):
    sandbox.set_deletion("deny")
    sandbox.run(user("ann"))

    outcome = sandbox.run(user("bob"), flags=["--prune", "--allow-deletion"])

    assert (outcome.code, verdict(outcome.result)) == (3, ("blocked", "deletion_denied"))
    assert "ann" in sandbox.prod.users()


def test_a_local_delete_is_guarded_like_a_run(sandbox):
    sandbox.run(user("ann"), user("bob"))
    delete = ["delete", "iam_user", "ann", "--local"]

    assert sandbox.tfleet(*delete).code == 3
    assert sandbox.prod.users() == {"ann", "bob"}
    assert sandbox.tfleet(*delete, "--allow-deletion").code == 0
    assert sandbox.prod.users() == {"bob"}
    sandbox.assert_converged(user("bob"))


def test_taking_an_accounts_last_user_away_still_makes_a_run_there(fleet):
    fleet.set_deletion("allow")
    fleet.up()
    fleet.client.put(user("ann", "prod", "dev")).results()

    statuses = fleet.client.put(user("ann", "prod")).statuses()

    assert statuses == {"prod/iam": "unchanged", "dev/iam": "applied"}
    assert (fleet.prod.users(), fleet.dev.users()) == ({"ann"}, set())
    fleet.assert_converged(user("ann", "prod"))


def test_delete_removes_a_user_from_each_of_its_accounts(fleet):
    fleet.set_deletion("allow")
    fleet.up()
    fleet.submit(user("ann", "prod", "dev"), user("bob"))

    outcome = fleet.tfleet("delete", "iam_user", "ann", "--json")

    assert (outcome.code, outcome.statuses) == (0, {"prod/iam": "applied", "dev/iam": "applied"})
    assert (fleet.prod.users(), fleet.dev.users()) == ({"bob"}, set())
    fleet.assert_converged(user("bob"))


@pytest.fixture
def held(fleet):
    """The event that deletes ann, whose first result says that it awaits approval."""
    fleet.up()
    fleet.client.put(user("ann"), user("bob")).result()
    sent = fleet.client.delete("iam_user", "ann")
    assert verdict(sent.result()) == ("awaiting_approval", "deletion_needs_approval")
    return sent


def test_a_held_deletion_names_its_addresses_and_shows_in_status(fleet, held):
    assert held.result()["resources"] == [DELETE_ANN]
    assert fleet.status()["prod/iam"]["plan_id"] == held.result()["plan_id"]
    assert fleet.prod.users() == {"ann", "bob"}


def test_an_approved_deletion_runs_once_and_its_sender_gets_the_result(fleet, held):
    plan_id = held.result()["plan_id"]

    assert fleet.tfleet("approve", plan_id).code == 0

    assert held.result(final=True)["status"] == "applied"
    assert fleet.prod.users() == {"bob"}
    assert fleet.tfleet("approve", plan_id).code != 0
    fleet.assert_converged(user("bob"))


def test_a_rejected_deletion_is_cancelled_and_not_tried_again(fleet, held):
    assert fleet.tfleet("reject", held.result()["plan_id"]).code == 0

    assert verdict(held.result(final=True)) == ("cancelled", "plan_rejected")
    assert changes(fleet.client.put(user("cat")).result()) == {"create": 1}
    assert fleet.prod.users() == {"ann", "bob", "cat"}


def test_a_held_deletion_delays_no_other_resource_and_keeps_its_plan_id(fleet, held):
    assert fleet.client.put(user("cat")).result()["status"] == "applied"
    assert fleet.prod.users() == {"ann", "bob", "cat"}

    assert fleet.tfleet("approve", held.result()["plan_id"]).code == 0
    assert held.result(final=True)["status"] == "applied"
    assert fleet.prod.users() == {"bob", "cat"}
    fleet.assert_converged(user("bob"), user("cat"))


def test_a_held_deletion_that_is_no_longer_wanted_is_superseded(fleet, held):
    fleet.client.put(user("ann")).result()

    assert verdict(held.result(final=True)) == ("superseded", "no_longer_wanted")
    assert fleet.tfleet("approve", held.result()["plan_id"]).code != 0
    assert fleet.prod.users() == {"ann", "bob"}
    fleet.assert_converged(user("ann"), user("bob"))


def test_a_dry_run_shows_a_deletion_and_holds_nothing(fleet):
    fleet.up()
    fleet.client.put(user("ann", "prod", "dev")).results()

    result = fleet.client.put(user("ann", "dev"), dryrun=True).results()["prod/iam"]

    assert (result["status"], result["resources"]) == ("planned", [DELETE_ANN])
    assert result.get("plan_id") is None
    assert fleet.status()["prod/iam"]["plan_id"] is None
