"""What was added by hand is drift, and a check of a whole account takes few calls."""

import json

from harness import by_hand
from harness.pgp import Keyring
from harness.resources import group, policy, role, user
from harness.results import applies
from harness.specs import DOCUMENT, prod_user, with_spec
from scenarios.checks import verdict


def check(fleet, *flags):
    return fleet.tfleet("reconcile", "prod/iam", "--json", *flags).result


def test_what_was_added_by_hand_is_reported_and_goes_only_if_that_is_asked_and_approved(fleet):
    prod, admin = fleet.prod, fleet.prod.managed_policy("AdministratorAccess")
    fleet.up()
    applies(
        fleet,
        ann := user("ann"),
        with_spec(user("bob"), undeclared="keep"),
        group("ops"),
        role("ci"),
    )
    for name in ("ann", "bob"):
        for add in (
            by_hand.password,
            by_hand.inline_policy,
            by_hand.membership,
            by_hand.mfa_device,
        ):
            add(prod, name)
    key = by_hand.access_key(prod, "ann")
    prod.iam.attach_role_policy(RoleName="ci", PolicyArn=admin)
    prod.iam.create_user(UserName="stranger")
    prod.iam.add_user_to_group(GroupName="ops", UserName="stranger")
    since = fleet.cloud.mark()

    for found in (check(fleet), check(fleet, "--repair")):
        assert verdict(found) == ("drifted", "drift_detected")
        assert sorted(found["undeclared"]) == [
            f"the access key {key} of the user ann",
            "the group friends-of-ann of the user ann",
            "the inline policy by-hand of the user ann",
            f"the managed policy {admin} of the role ci",
            "the member stranger of the group ops",
            "the password of the user ann",
        ]
    assert fleet.client.put(ann).result()["status"] == "unchanged"
    assert [it.action for it in fleet.calls(since=since, service="iam") if it.writes] == []

    strict = fleet.client.put(with_spec(ann, undeclared="delete"))
    assert (strict.result()["status"], len(strict.result()["held"])) == ("awaiting_approval", 4)
    assert fleet.tfleet("approve", strict.result()["plan_id"]).code == 0
    assert strict.result(final=True)["status"] == "applied"
    assert (prod.grants("ann"), prod.secrets("ann")) == (set(), {})
    assert (len(prod.grants("bob")), len(check(fleet)["undeclared"])) == (2, 2)

    applies(fleet, role("ci", managed_policies=["AdministratorAccess"]))
    assert fleet.client.put(group("ops", undeclared="keep")).result()["status"] == "unchanged"
    assert verdict(check(fleet)) == ("unchanged", "no_changes")
    assert fleet.tfleet("status", "prod/iam", "--json").result["health"]["status"] == "healthy"


def test_a_check_reads_the_account_in_a_few_calls_and_misses_no_change(enter, fleet):
    prod, key = fleet.prod, enter(Keyring(fleet.folder / "gnupg")).curve25519("all").armoured
    grants = {"groups": ["ops"], "policies": [{"name": "own", "document": DOCUMENT}]}
    users = [prod_user(f"u{number}", **grants) for number in range(8)]
    others = [
        group("ops", policies=grants["policies"]),
        policy("p"),
        role("ci", managed_policies=[{"iam_policy": "p"}], tags={"a": "b"}),
    ]
    fleet.up()
    applies(fleet, *users, *others, prod_user("ann", key, console=True, access_keys=["a"]))

    def calls_of_check():
        since = fleet.cloud.mark()
        return check(fleet), [(it.action, it.key) for it in fleet.calls(since=since, service="iam")]

    found, calls = calls_of_check()
    assert (found["status"], len(calls)) == ("unchanged", 5), calls

    by_hand.access_key(prod, "u1")
    fleet.cloud.control("age-report", account=prod.id, hours=3)
    found = check(fleet)
    assert (found["status"], "180 min old" in found["message"]) == ("unchanged", True), found
    fleet.cloud.control("age-report", account=prod.id, hours=2)
    found, calls = calls_of_check()
    assert (len(found["undeclared"]), {key for _, key in calls}) == (1, {"", "u1"})

    wider = json.dumps(policy("p", "*")["spec"]["document"])
    prod.iam.put_user_policy(UserName="u2", PolicyName="own", PolicyDocument=wider)
    prod.iam.remove_user_from_group(UserName="u3", GroupName="ops")
    prod.iam.put_user_permissions_boundary(UserName="u4", PermissionsBoundary=prod.own_policy("p"))
    prod.iam.tag_user(UserName="u5", Tags=[{"Key": "a", "Value": "b"}])
    prod.iam.create_policy_version(
        PolicyArn=prod.own_policy("p"), PolicyDocument=wider, SetAsDefault=True
    )
    prod.iam.update_role(RoleName="ci", MaxSessionDuration=7200)
    repairs = {it["address"] for it in check(fleet)["drift"] if "undeclared_in" not in it}
    assert repairs == {
        "aws_iam_user_policy.u2_HAS_own",
        "aws_iam_user_group_membership.u3_IN_ops",
        "aws_iam_user.u4",
        "aws_iam_user.u5",
        "aws_iam_policy.p",
        "aws_iam_role.ci",
    }
    assert check(fleet, "--repair")["changes"]["update"] == 6
    applies(fleet, prod_user("u4", permissions_boundary={"iam_policy": "p"}, **grants))
    assert prod.boundary("u4") == prod.own_policy("p")

    # A role that may not list the account is answered one user at a time.
    with fleet.rule("deny", action="GetAccountAuthorizationDetails"):
        assert len(check(fleet)["undeclared"]) == 1


def test_drift_is_hidden_neither_by_a_user_that_keeps_it_nor_by_an_old_report(fleet):
    def undeclared():
        return fleet.tfleet("reconcile", "prod/iam", "--json").result.get("undeclared", [])

    prod, ann = fleet.prod, user("ann")
    fleet.up()
    applies(fleet, group("admins"), ann, with_spec(user("bob"), undeclared="keep"))
    assert undeclared() == []
    prod.iam.add_user_to_group(GroupName="admins", UserName="bob")
    key = by_hand.access_key(prod, "ann")
    fleet.client.put(ann).result()

    assert undeclared() == [
        "the member bob of the group admins",
        f"the access key {key} of the user ann",
    ]
