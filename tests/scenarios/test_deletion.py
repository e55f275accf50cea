"""Nothing is deleted without the account's policy, a flag or an approval."""

from harness.resources import user
from scenarios.checks import verdict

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


def test_an_approved_deletion_runs_once_and_its_sender_gets_the_result(fleet):
    fleet.up()
    fleet.client.put(user("ann"), user("bob")).result()
    held = fleet.client.delete("iam_user", "ann")
    assert verdict(held.result()) == ("awaiting_approval", "deletion_needs_approval")
    plan_id = held.result()["plan_id"]
    assert held.result()["resources"] == [DELETE_ANN]
    assert fleet.status()["prod/iam"]["plan_id"] == plan_id
    assert fleet.prod.users() == {"ann", "bob"}

    assert fleet.tfleet("approve", plan_id).code == 0

    assert held.result(final=True)["status"] == "applied"
    assert fleet.prod.users() == {"bob"}
    assert fleet.tfleet("approve", plan_id).code != 0
    fleet.assert_converged(user("bob"))
