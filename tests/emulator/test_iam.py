"""The emulator's IAM refuses what AWS's does."""

import pytest

from emulator.refusals import refused
from harness import by_hand


@pytest.fixture
def prod(sandbox):
    sandbox.prod.iam.create_user(UserName="ann")
    return sandbox.prod


@pytest.mark.parametrize("add", by_hand.EVERYTHING)
def test_a_user_that_still_has_anything_cannot_be_deleted(prod, add):
    add(prod, "ann")

    with refused("DeleteConflict"):
        prod.iam.delete_user(UserName="ann")


def test_a_group_with_a_member_or_a_policy_cannot_be_deleted(prod):
    by_hand.membership(prod, "ann")
    prod.iam.create_group(GroupName="readers")
    policy = prod.managed_policy("ReadOnlyAccess")
    prod.iam.attach_group_policy(GroupName="readers", PolicyArn=policy)

    for group in ("friends-of-ann", "readers"):
        with refused("DeleteConflict"):
            prod.iam.delete_group(GroupName=group)


def test_a_key_of_another_account_is_denied_like_one_that_does_not_exist(sandbox, prod):
    key = by_hand.access_key(prod, "ann")

    assert prod.iam.get_access_key_last_used(AccessKeyId=key)["UserName"] == "ann"
    with refused("AccessDenied"):
        sandbox.dev.iam.get_access_key_last_used(AccessKeyId=key)
    with refused("AccessDenied"):
        prod.iam.get_access_key_last_used(AccessKeyId="AKIAIOSFODNN7EXAMPLE")


def test_a_boundary_is_a_policy_that_exists_in_the_partition(prod):
    gov = prod.at("us-gov-west-1")
    boundary = gov.managed_policy("PowerUserAccess")

    gov.iam.create_user(UserName="bob", PermissionsBoundary=boundary)

    assert gov.boundary("bob") == boundary
    with refused("NoSuchEntity"):
        prod.iam.put_user_permissions_boundary(UserName="ann", PermissionsBoundary=boundary)


def test_a_user_has_one_password_at_most(prod):
    with refused("NoSuchEntity"):
        prod.iam.get_login_profile(UserName="ann")

    prod.iam.create_login_profile(UserName="ann", Password="first", PasswordResetRequired=True)

    assert prod.iam.get_login_profile(UserName="ann")["LoginProfile"]["PasswordResetRequired"]
    with refused("EntityAlreadyExists"):
        by_hand.password(prod, "ann")
    assert prod.secrets("ann") == {"password": "first"}
