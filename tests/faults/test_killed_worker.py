"""A worker gets SIGKILL, and another carries on."""

import pytest

from faults.checks import (
    LOCK,
    MANIFEST,
    STATE,
    assert_all_die,
    assert_settled,
    done,
    names_in,
    succeeds,
)
from harness.resources import record, user, zone

STEPS = {
    "having locked": ("hold_after", {"action": "PutObject", "key": LOCK}),
    "while planning": ("hold_then_drop", {"action": "GetUser", "key": "ann"}),
    "having written the manifest": ("hold_after", {"action": "PutObject", "key": MANIFEST}),
    "about to create": ("hold_then_drop", {"action": "CreateUser"}),
    "having created": ("hold_after", {"action": "CreateUser"}),
    "about to save": ("hold_then_drop", {"action": "PutObject", "key": STATE}),
    "having saved": ("hold_after", {"action": "PutObject", "key": STATE}),
    "about to unlock": ("hold_then_drop", {"action": "DeleteObject", "key": LOCK}),
}


def send_and_kill(fleet, worker, resources, effect, **match):
    with fleet.rule(effect, times=1, **match) as rule:
        sent = fleet.client.put(*resources)
        rule.wait()
        worker.kill()
    return sent


@pytest.mark.parametrize("step", STEPS)
def test_another_worker_finishes_what_a_killed_one_began(fleet, step):
    [victim] = fleet.up()
    succeeds(fleet.client.put(user("ann")))
    wanted = [user("ann", tags={"team": "dns"}), user("bob")]
    effect, match = STEPS[step]

    sent = send_and_kill(fleet, victim, wanted, effect, **match)
    fleet.worker()

    succeeds(sent)
    assert (done(fleet, "CreateUser"), done(fleet, "DeleteUser")) == (["ann", "bob"], [])
    assert_settled(fleet, *wanted)


def test_an_update_that_never_reached_the_state_is_recorded_by_the_next_run(fleet):
    [victim] = fleet.up()
    succeeds(fleet.client.put(user("ann")))

    wanted = [user("ann", tags={"team": "dns"})]
    sent = send_and_kill(fleet, victim, wanted, "hold_after", action="TagUser")
    fleet.worker()

    succeeds(sent)
    [resource] = fleet.state(fleet.prod, "iam")["resources"]
    assert resource["instances"][0]["attributes"]["tags"] == {"team": "dns"}
    assert_settled(fleet, *wanted)


@pytest.mark.parametrize(
    "proxy",
    [pytest.param(True, id="proxy"), pytest.param(False, id="plain", marks=pytest.mark.soak)],
)
def test_terraform_and_its_providers_die_with_their_worker(fleet, proxy):
    fleet.dispatcher()
    victim = fleet.worker(terraform={"provider_gate": proxy})

    # While the call is held, nothing would end of its own accord.
    with fleet.rule("hold_then_drop", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        assert victim.named("tofu")
        assert victim.providers()
        family = victim.descendants()
        victim.kill()
        assert_all_die(family)

    fleet.worker()
    succeeds(sent)
    assert_settled(fleet, user("ann"))


@pytest.mark.slow
def test_a_zone_that_never_reached_the_state_is_imported_not_made_again(fleet):
    [victim] = fleet.up()
    wanted = zone("example.org", record("www", "A", "192.0.2.1"))

    sent = send_and_kill(fleet, victim, [wanted], "hold_after", action="CreateHostedZone")
    first = fleet.prod.zone_id("example.org")
    fleet.worker()

    result = succeeds(sent)
    assert (result["changes"]["import"], result["outputs"]["zone_id"]) == (1, first)
    assert fleet.prod.zones() == ["example.org"]
    assert fleet.prod.values("example.org") == {("www.example.org", "A"): ["192.0.2.1"]}
    state = fleet.state(fleet.prod, "route53/example.org")
    assert names_in(state, "aws_route53_zone") == ["example.org"]
    fleet.assert_converged(wanted)


def test_a_user_that_existed_before_the_dead_run_is_not_adopted(fleet):
    fleet.prod.iam.create_user(UserName="ann", Tags=[{"Key": "made", "Value": "by hand"}])
    [victim] = fleet.up()

    # By now the manifest would mark the user as being created, had the run not found it in AWS.
    wanted = [user("ann", tags={"made": "by tfleet"}), user("bob")]
    sent = send_and_kill(fleet, victim, wanted, "hold_after", action="PutObject", key=MANIFEST)
    fleet.worker()

    result = sent.result(final=True)
    assert (result["status"], result["reason"]) == ("failed", "already_exists")
    assert fleet.prod.tags("ann") == {"made": "by hand"}

    fleet.client.delete("iam_user", "ann").result(final=True)
    assert fleet.prod.users() == {"ann", "bob"}
    assert names_in(fleet.state(fleet.prod, "iam")) == ["bob"]


def test_what_the_dead_run_created_is_removed_if_it_is_no_longer_wanted(fleet):
    [victim] = fleet.up()
    succeeds(fleet.client.put(user("ann")))

    put = send_and_kill(fleet, victim, [user("bob")], "hold_after", action="CreateUser")
    delete = fleet.client.delete("iam_user", "bob")
    delete.accepted()
    assert fleet.prod.users() == {"ann", "bob"}
    fleet.worker()

    succeeds(delete)
    assert put.result(final=True)["status"] != "failed"
    assert_settled(fleet, user("ann"))


def test_a_creation_whose_answer_was_lost_is_imported_at_the_next_try(fleet):
    fleet.up()
    with fleet.rule("hold_before", fleet.prod, action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        fleet.prod.iam.create_user(UserName="ann")  # As the provider's own first try would have.

    assert succeeds(sent)["changes"]["import"] == 1
    assert_settled(fleet, user("ann"))
