"""What IAM's own rules tie to a deletion is planned with it, or waits for it."""

from harness.pgp import Keyring
from harness.resources import group, user
from harness.results import actions, applies, assert_nothing_to_do
from harness.services import BUCKET
from harness.specs import prod_user, retired_key
from scenarios.checks import verdict


def test_the_approval_of_a_deletion_covers_only_the_hand_made_things_that_it_lists(fleet):
    fleet.up()
    applies(fleet, user("ann"))
    iam = fleet.prod.iam
    first = iam.create_access_key(UserName="ann")["AccessKey"]["AccessKeyId"]
    iam.create_login_profile(UserName="ann", Password="typed-by-hand-1")

    sent = fleet.client.delete("iam_user", "ann")
    assert actions(sent.result()).keys() == {
        "aws_iam_user.ann",
        f"aws_iam_access_key.{first}",
        'aws_iam_user_login_profile.ann["password"]',
    }
    second = iam.create_access_key(UserName="ann")["AccessKey"]["AccessKeyId"]
    assert fleet.tfleet("approve", sent.result()["plan_id"]).code == 0

    again = sent.nth_result(2)
    assert (again["status"], second in again["diff"]) == ("awaiting_approval", True)
    assert fleet.prod.access_keys("ann").keys() == {first, second}
    assert fleet.tfleet("approve", again["plan_id"]).code == 0
    assert sent.result(final=True)["changes"]["delete"] == 4
    assert fleet.prod.users() == set()


def test_an_addition_that_fits_the_quota_only_after_a_held_removal_waits_with_it(fleet):
    names = [f"g{number}" for number in range(11)]
    for name in names:
        fleet.prod.iam.create_group(GroupName=name)
    fleet.up()
    applies(fleet, prod_user("ann", groups=names[:10]))
    since, moved = fleet.cloud.mark(), prod_user("ann", groups=names[1:])

    sent = fleet.client.put(moved)
    assert (sent.result()["status"], len(sent.result()["held"])) == ("awaiting_approval", 2)
    assert fleet.tfleet("approve", sent.result()["plan_id"]).code == 0

    assert sent.result(final=True)["status"] == "applied"
    writes = fleet.calls(since=since, action="AddUserToGroup|RemoveUserFromGroup")
    assert [call.action for call in writes] == ["RemoveUserFromGroup", "AddUserToGroup"]
    assert_nothing_to_do(fleet, moved)


def test_a_group_is_deleted_after_its_declared_members_have_left(fleet):
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, group("readers"), prod_user("ann", groups=["readers"]))

    deletion = fleet.client.delete("iam_group", "readers", "prod")
    assert verdict(deletion.result()) == ("waiting", "has_dependants")
    assert fleet.prod.grants("ann") == {"readers"}

    applies(fleet, user("ann"))
    assert deletion.result(final=True)["status"] == "applied"
    assert fleet.prod.iam_contents()["groups"] == {}
    assert fleet.client.put(prod_user("ann", groups=["readers"])).result()["status"] == "waiting"


def test_a_group_keeps_its_policies_while_a_protected_member_has_to_stay(fleet):
    fleet.set_deletion("allow")
    fleet.up()
    ann = prod_user("ann", groups=["readers"]) | {"protect": True}
    applies(fleet, group("readers", managed_policies=["ReadOnlyAccess"]), ann)
    before = fleet.prod.iam_contents()

    assert fleet.client.delete("iam_user", "ann").result()["reason"] == "protected"
    assert fleet.client.delete("iam_group", "readers", "prod").result()["reason"] == "protected"

    assert fleet.prod.iam_contents() == before


def test_a_key_is_not_made_twice_after_a_lost_state_and_is_drift_if_it_is_reactivated(enter, fleet):
    pgp_key = enter(Keyring(fleet.folder / "gnupg")).curve25519("ann").base64
    fleet.up()
    applies(fleet, prod_user("ann", pgp_key, access_keys=["a"]))
    [key] = fleet.prod.access_keys("ann")
    fleet.s3.delete_object(Bucket=BUCKET, Key=fleet.key(fleet.prod, "iam"))

    applies(fleet, user("bob"))
    applies(fleet, retired_key(key, keep=True))

    assert fleet.prod.access_keys("ann") == {key: "Inactive"}
    assert fleet.status()["prod/iam"]["result"]["reason"] == "state_changed_elsewhere"
    fleet.prod.iam.update_access_key(UserName="ann", AccessKeyId=key, Status="Active")
    drift = fleet.client.command("stack.reconcile", scope="prod").result()["drift"]
    assert f"aws_iam_access_key.{key}" in [it["address"] for it in drift]
