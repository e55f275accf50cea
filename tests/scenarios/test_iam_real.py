"""IAM ignores letter case, answers late, pages its lists and has a password policy."""

import json

import pytest

from faults.checks import done
from faults.settings import with_short_intervals
from harness import by_hand
from harness.pgp import Keyring
from harness.resources import group, role
from harness.results import applies, assert_nothing_to_do
from harness.specs import DOCUMENT, prod_user, retired_key, with_spec
from scenarios.checks import changes, verdict


@pytest.fixture
def keyring(enter, fleet):
    return enter(Keyring(fleet.folder / "gnupg"))


def test_a_grant_that_is_spelt_in_another_case_is_given_and_taken_away(fleet):
    prod = fleet.prod
    prod.iam.create_group(GroupName="Admins")
    prod.iam.create_user(UserName="Ann")
    trust = json.dumps(role("any")["spec"]["trust"])
    prod.iam.create_role(RoleName="Deploy", AssumeRolePolicyDocument=trust)
    fleet.set_deletion("allow")
    fleet.up()
    grants = {"groups": ["admins"], "managed_policies": ["administratoraccess", "billing"]}
    ann = with_spec(prod_user("ann", **grants), adopt=True)

    applies(fleet, ann, role("deploy", adopt=True))

    assert (prod.users(), prod.grants("Ann")) == (
        {"Ann"},
        {"Admins", "AdministratorAccess", "Billing"},
    )
    assert_nothing_to_do(fleet, ann, role("deploy"))
    assert changes(applies(fleet, prod_user("ann"))) == {"delete": 3}
    assert (prod.users(), prod.grants("Ann")) == ({"Ann"}, set())


def test_a_read_that_misses_an_object_neither_makes_it_again_nor_leaves_it_behind(fleet, keyring):
    with_short_intervals(fleet).up()
    key = keyring.curve25519("ann").armoured
    ann = prod_user("ann", key, access_keys=["a"], groups=["readers"])
    applies(fleet, ann, group("readers"))

    for read in ("GetUser", "ListAccessKeys"):
        # A run lists the keys once before terraform does.
        with fleet.rule("absent", action=read, times=2) as stale:
            assert fleet.client.put(ann).result()["status"] == "unchanged"
            assert stale.caught()
    assert (done(fleet, "CreateUser"), done(fleet, "CreateAccessKey")) == (["ann"], ["ann"])

    with fleet.rule("empty", action="ListGroupsForUser"):
        applies(fleet, prod_user("ann", key, access_keys=["a"]))
    assert fleet.prod.grants("ann") == set()
    with fleet.rule("absent", action="GetUser", times=1):
        assert fleet.client.delete("iam_user", "ann").result()["status"] == "applied"
    assert fleet.prod.users() == set()


def test_adoption_keeps_tags_and_a_hand_made_inline_policy_is_not_overwritten(fleet):
    prod = fleet.prod
    prod.iam.create_user(UserName="ann", Tags=[{"Key": "cost centre", "Value": "7"}])
    fleet.up()
    ann = prod_user("ann")

    assert changes(applies(fleet, with_spec(ann, adopt=True))) == {"import": 1}
    applies(fleet, with_spec(ann, adopt=True, tags={"team": "dns"}))
    prod.iam.tag_user(UserName="ann", Tags=[{"Key": "later", "Value": "x"}])
    applies(fleet, ann := with_spec(ann, tags={"desk": "3"}))

    assert prod.tags("ann") == {"cost centre": "7", "later": "x", "desk": "3"}
    assert_nothing_to_do(fleet, ann)
    by_hand.inline_policy(prod, "ann")
    claim = prod_user("ann", policies=[{"name": "BY-HAND", "document": DOCUMENT}])
    assert verdict(fleet.client.put(claim).result()) == ("failed", "already_exists")


def test_what_is_on_a_second_page_is_found(fleet):
    prod = fleet.prod
    fleet.cloud.control("shorten-pages", account=prod.id)
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, prod_user("ann"))
    first, second = (by_hand.access_key(prod, "ann") for _ in range(2))
    for name in ("ReadOnlyAccess", "SecurityAudit"):
        prod.iam.attach_user_policy(UserName="ann", PolicyArn=prod.managed_policy(name))

    applies(fleet, retired_key(second))

    assert list(prod.access_keys("ann")) == [first]
    assert fleet.client.delete("iam_user", "ann").result()["status"] == "applied"


def test_a_password_meets_the_account_s_policy_and_can_be_changed(fleet, keyring):
    prod, key = fleet.prod, keyring.brainpool("ann")
    prod.iam.update_account_password_policy(MinimumPasswordLength=40)
    fleet.up()

    [credential] = applies(fleet, ann := prod_user("ann", key.armoured, console=True))[
        "credentials"
    ]

    password = keyring.decrypt(credential["encrypted_password"])
    assert (password, len(password)) == (prod.secrets("ann")["password"], 40)
    assert prod.grants("ann") == {"IAMUserChangePassword"}
    prod.iam.update_account_password_policy(AllowUsersToChangePassword=True)
    applies(fleet, bob := prod_user("bob", key.armoured, console=True))
    assert prod.grants("bob") == set()
    assert_nothing_to_do(fleet, ann, bob)
