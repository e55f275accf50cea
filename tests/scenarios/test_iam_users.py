"""Many users share a stack with each other, and an account with people who work by hand."""

import json
import re

import pytest

from faults.checks import done
from harness import by_hand
from harness.pgp import Keyring
from harness.resources import group, user
from harness.results import applies, assert_nothing_to_do
from harness.specs import DOCUMENT, prod_user, with_spec
from scenarios.checks import changes, verdict


def test_a_removal_takes_what_was_added_by_hand_but_only_once_it_is_approved(fleet):
    iam = fleet.prod.iam
    fleet.up()
    applies(fleet, user("ann"), user("bob"), group("readers"))
    for add in by_hand.EVERYTHING:
        add(fleet.prod, "ann")
    iam.add_user_to_group(GroupName="readers", UserName="bob")
    iam.put_group_policy(GroupName="readers", PolicyName="own", PolicyDocument=json.dumps(DOCUMENT))
    iam.attach_group_policy(
        GroupName="readers", PolicyArn=fleet.prod.managed_policy("SecurityAudit")
    )

    for resource in (("iam_user", "ann"), ("iam_group", "readers", "prod")):
        since = fleet.cloud.mark()
        delete = fleet.client.delete(*resource)
        assert delete.result()["status"] == "awaiting_approval"
        assert not any(call.writes for call in fleet.calls(since=since, service="iam"))
        assert fleet.tfleet("approve", delete.result()["plan_id"]).code == 0
        assert delete.result(final=True)["status"] == "applied"

    contents = fleet.prod.iam_contents()
    assert (list(contents["users"]), list(contents["groups"])) == (["bob"], ["friends-of-ann"])
    assert_nothing_to_do(fleet, user("bob"))


def test_adopt_takes_over_a_user_and_a_group_and_replaces_nothing(enter, fleet):
    key = enter(Keyring(fleet.folder / "gnupg")).curve25519("ann").armoured
    iam, boundary = fleet.prod.iam, fleet.prod.managed_policy("PowerUserAccess")
    made = iam.create_user(UserName="ann", Path="/staff/", PermissionsBoundary=boundary)["User"]
    iam.create_group(GroupName="readers", Path="/teams/")
    iam.attach_group_policy(
        GroupName="readers", PolicyArn=fleet.prod.managed_policy("ReadOnlyAccess")
    )
    iam.add_user_to_group(GroupName="readers", UserName="ann")
    for add in (by_hand.password, by_hand.inline_policy, by_hand.managed_policy):
        add(fleet.prod, "ann")
    readers = group("readers", managed_policies=["ReadOnlyAccess"])
    ann = prod_user(
        "ann",
        key,
        console=True,
        groups=["readers"],
        managed_policies=["SecurityAudit", "IAMUserChangePassword"],
        policies=[{"name": "by-hand", "document": DOCUMENT}],
    )
    fleet.up()
    assert verdict(fleet.client.put(readers, ann).result()) == ("failed", "already_exists")
    adopting = [with_spec(resource, adopt=True) for resource in (readers, ann)]

    result = applies(fleet, *adopting)

    assert changes(result).keys() <= {"import", "update", "create"}
    assert fleet.calls(service="iam", action="(Delete|Detach|Remove).*") == []
    assert iam.get_user(UserName="ann")["User"] == made
    assert iam.get_group(GroupName="readers")["Group"]["Path"] == "/teams/"
    assert fleet.prod.secrets("ann") == {"password": "set-by-hand"}
    grants = {"readers", "by-hand", "SecurityAudit", "IAMUserChangePassword"}
    assert fleet.prod.grants("ann") == grants
    assert_nothing_to_do(fleet, *adopting)


def test_a_user_waits_for_its_group_and_nobody_waits_for_that_user(fleet):
    fleet.prod.iam.create_group(GroupName="by-hand")
    ann, bob = prod_user("ann", groups=["late"]), prod_user("bob", groups=["by-hand"])
    fleet.up()

    early = fleet.client.put(ann)

    assert verdict(early.result()) == ("waiting", "missing_dependency")
    assert "late" in early.result()["message"]
    applies(fleet, bob)
    assert fleet.prod.grants("bob") == {"by-hand"}

    applies(fleet, group("late"))
    assert early.result(final=True)["status"] == "applied"
    assert fleet.prod.grants("ann") == {"late"}
    assert_nothing_to_do(fleet, ann, bob, group("late"))


def test_a_user_that_aws_refuses_fails_alone(fleet):
    fleet.prod.iam.create_user(UserName="taken")
    fleet.dispatcher()
    fleet.rule("deny", action="CreateUser", key="denied")
    users = [user("ann"), user("denied"), user("taken"), user("bob")]
    # They are all waiting when the worker starts, and so share its first run.
    events = [fleet.client.put(resource) for resource in users]
    for sent in events:
        sent.accepted()

    fleet.worker()

    statuses = [sent.result()["status"] for sent in events]
    assert statuses == ["applied", "failed", "failed", "applied"]
    assert "AccessDenied" in events[1].result()["message"]
    applies(fleet, user("cat"))

    # A user that cannot be read fails the plan, not the apply.
    with fleet.rule("deny", action="GetUser", key="ann"):
        tagged = [user(name, tags={"team": "dns"}) for name in ("ann", "bob")]
        assert fleet.client.put(tagged[0]).result()["status"] == "failed"
        applies(fleet, tagged[1])

    assert fleet.prod.tags("bob") == {"team": "dns"}
    assert done(fleet, "CreateUser") == ["ann", "bob", "cat", "taken"]


@pytest.mark.parametrize("users", [60, pytest.param(1000, marks=pytest.mark.soak)])
def test_one_change_among_many_users_takes_no_more_calls_than_among_ten(fleet, users):
    fleet.up()

    def calls_for_one_change(account, count):
        names = [f"{account.name}-{number}" for number in range(count)]
        everyone = [user(name, account.name) for name in names]
        assert fleet.client.put(*everyone).result(timeout=600)["status"] == "applied"
        since = fleet.cloud.mark()
        result = applies(fleet, user(names[7], account.name, tags={"team": "dns"}))
        # A run's log and history are stored after its result, so either run's may be among these.
        prompt = (
            it for it in fleet.calls(since=since) if not re.search("/(logs|history)/", it.key)
        )
        calls = [call.action for call in prompt]
        assert (changes(result), account.tags(names[7])) == ({"update": 1}, {"team": "dns"})
        return calls

    few = calls_for_one_change(fleet.dev, 10)
    many = calls_for_one_change(fleet.prod, users)

    assert len(many) <= len(few), (many, few)
