"""What was approved is what runs, once, and a held change delays no other."""

import pytest

from harness.resources import command_event, group, record, user, zone
from harness.results import actions, applies, assert_nothing_to_do
from harness.sandbox import finish
from harness.specs import prod_user
from scenarios.checks import assert_one_sentence, verdict


def test_concurrent_approvals_give_one_apply(fleet):
    fleet.up(workers=2)
    applies(fleet, user("ann", tags={"team": "dns"}), user("bob"))
    sent = fleet.client.delete("iam_user", "ann")
    plan_id = sent.result()["plan_id"]

    shown = fleet.tfleet("plan", plan_id).stdout
    assert "- delete aws_iam_user.ann" in shown
    assert '{"team":"dns"}' in shown
    assert fleet.tfleet("approve", plan_id[:-1]).code == 2
    assert_one_sentence(fleet.tfleet("approve", "0" * 32), 2, "no plan")

    racers = [fleet.start("approve", plan_id, "--actor", f"sre-{n}") for n in range(4)]
    outcomes = [finish(racer) for racer in racers]

    assert sorted(outcome.code for outcome in outcomes) == [0, 2, 2, 2]
    assert sent.result(final=True)["status"] == "applied"
    assert [call.key for call in fleet.calls(action="DeleteUser")] == ["ann"]
    winner = [outcome.code for outcome in outcomes].index(0)
    assert fleet.history()[2:] == [(f"sre-{winner}", "approve")]
    assert_nothing_to_do(fleet, user("bob"))


def test_an_approval_that_is_sent_twice_is_answered_twice_and_used_once(fleet):
    fleet.configure(accounts={"prod": {"approval": "changes"}})
    fleet.up()
    client = fleet.client
    created = client.put(user("ann", tags={"v": "1"}))
    assert verdict(created.result()) == ("awaiting_approval", "change_needs_approval")
    plan_id = created.result()["plan_id"]
    assert '{"v":"1"}' in client.ask("plan.show", plan_id=plan_id)["diff"]

    approval = client.send(command_event("plan.approve", plan_id=plan_id) | {"actor": "bot"})

    assert created.result(final=True)["status"] == "applied"
    assert client.send(approval.event).accepted() == approval.accepted()
    [error] = client.command("plan.approve", plan_id=plan_id).rejected()["errors"]
    assert "no plan" in error["message"]
    assert_nothing_to_do(fleet, user("ann", tags={"v": "1"}))


def test_a_user_s_other_changes_go_ahead_of_a_held_deletion_and_the_plan_can_expire(fleet):
    fleet.configure(retention={"plans": "1s"})
    fleet.up()
    applies(fleet, group("old"), group("new"), prod_user("ann", groups=["old"]))

    moved = fleet.client.put(prod_user("ann", groups=["new"]))

    held = moved.result()
    leaving, joining = (f"aws_iam_user_group_membership.ann_IN_{name}" for name in ("old", "new"))
    assert actions(held) == {leaving: "delete", joining: "create"}
    assert held["held"] == [{"address": leaving, "action": "delete"}]
    assert "the rest was applied: 1 create" in held["message"]
    assert verdict(moved.result(final=True)) == ("cancelled", "plan_expired")
    assert fleet.prod.grants("ann") == {"old", "new"}
    assert fleet.history()[-1] == ("tfleet", "expire")


@pytest.mark.slow
def test_the_cname_that_replaces_a_held_record_waits_with_it(fleet):
    fleet.up()
    applies(fleet, zone("example.org", record("www", "A", "192.0.2.1")))
    after = zone("example.org", record("www", "CNAME", "example.net."), record("new", "TXT", "x"))

    sent = fleet.client.put(after)

    held = {change["address"].split(".")[1] for change in sent.result()["held"]}
    assert held == {"www_A", "www_CNAME"}
    assert {kind for _, kind in fleet.prod.records("example.org")} == {"A", "TXT"}
    assert fleet.tfleet("approve", sent.result()["plan_id"]).code == 0
    assert sent.result(final=True)["status"] == "applied"
    assert {kind for _, kind in fleet.prod.records("example.org")} == {"CNAME", "TXT"}
    assert_nothing_to_do(fleet, after)
