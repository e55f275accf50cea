"""IAM's boundaries, passwords and service credentials, and its refusal to delete what is in use.

What moto's user has no field for is kept on it all the same, and so is deleted with it.
"""

import secrets
from typing import Any

from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.world import now


@action("iam")
def create_user(caller: Caller, request: Fields) -> Fields:
    boundary = _boundary(caller, request) if "PermissionsBoundary" in request else None
    user = caller.moto("iam").create_user(
        caller.region, request["UserName"], request.get("Path"), request.get("Tags")
    )
    user.permissions_boundary, user.service_credentials = boundary, {}
    return {"User": user}


@action("iam")
def delete_user(caller: Caller, request: Fields) -> None:
    user = _user(caller, request)
    _refuse_while_any_remain(
        {
            "login profile": user.password,
            "access keys": user.access_keys,
            "MFA devices": user.mfa_devices,
            "SSH public keys": user.ssh_public_keys,
            "signing certificates": user.signing_certificates,
            "service-specific credentials": user.service_credentials,
            "policies": user.policies or user.managed_policies,
            "group memberships": user.group_list,
        }
    )


@action("iam")
def delete_group(caller: Caller, request: Fields) -> None:
    group = caller.moto("iam").get_group(request["GroupName"])
    _refuse_while_any_remain(
        {"members": group.users, "policies": group.policies or group.managed_policies}
    )


@action("iam")
def put_user_permissions_boundary(caller: Caller, request: Fields) -> Fields:
    _user(caller, request).permissions_boundary = _boundary(caller, request)
    return {}


@action("iam")
def delete_user_permissions_boundary(caller: Caller, request: Fields) -> Fields:
    _user(caller, request).permissions_boundary = None
    return {}


@action("iam")
def create_login_profile(caller: Caller, request: Fields) -> Fields:
    policy = caller.moto("iam").account_password_policy
    if policy and len(request["Password"]) < policy.minimum_password_length:
        raise Refused("PasswordPolicyViolation", "Password is too short for the account's policy.")
    user = caller.moto("iam").create_login_profile(request["UserName"], request["Password"])
    user.password_reset_required = request.get("PasswordResetRequired", False)
    user.password_created = now()
    return _login_profile(user)


@action("iam")
def get_login_profile(caller: Caller, request: Fields) -> Fields:
    return _login_profile(caller.moto("iam").get_login_profile(request["UserName"]))


def _login_profile(user: Any) -> Fields:
    return {
        "LoginProfile": {
            "UserName": user.name,
            "CreateDate": user.password_created,
            "PasswordResetRequired": user.password_reset_required,
        }
    }


@action("iam")
def get_access_key_last_used(caller: Caller, request: Fields) -> Fields:
    key_id = request["AccessKeyId"]
    for user in caller.moto("iam").users.values():
        if user.has_access_key(key_id):
            never = {"ServiceName": "N/A", "Region": "N/A"}
            return {"UserName": user.name, "AccessKeyLastUsed": never}
    # IAM does not reveal whether a key that is not the account's exists.
    message = (
        f"User: arn:{caller.partition}:iam::{caller.account}:root is not authorized to perform"
        f" iam:GetAccessKeyLastUsed on resource: access key {key_id}"
    )
    raise Refused("AccessDenied", message, 403)


@action("iam")
def create_service_specific_credential(caller: Caller, request: Fields) -> Fields:
    user, credential_id = _user(caller, request), f"ACCA{secrets.token_hex(8).upper()}"
    user.service_credentials[credential_id] = {
        "ServiceSpecificCredentialId": credential_id,
        "ServiceName": request["ServiceName"],
        "ServiceUserName": f"{user.name}-at-{caller.account}",
        "UserName": user.name,
        "Status": "Active",
        "CreateDate": now(),
    }
    return {"ServiceSpecificCredential": user.service_credentials[credential_id]}


@action("iam")
def list_service_specific_credentials(caller: Caller, request: Fields) -> Fields:
    credentials = _user(caller, request).service_credentials
    return {"ServiceSpecificCredentials": list(credentials.values()), "IsTruncated": False}


@action("iam")
def delete_service_specific_credential(caller: Caller, request: Fields) -> Fields:
    credential_id = request["ServiceSpecificCredentialId"]
    if not _user(caller, request).service_credentials.pop(credential_id, None):
        raise Refused("NoSuchEntity", f"No such credential {credential_id} exists.", 404)
    return {}


def secrets_of(caller: Caller, name: str) -> dict[str, str]:
    """What AWS never tells: a user's `password`, and each secret key under its id."""
    user = caller.moto("iam").get_user(name)
    keys = {key.access_key_id: key.secret_access_key for key in user.access_keys}
    return keys | ({"password": user.password} if user.password else {})


def _user(caller: Caller, request: Fields) -> Any:
    return caller.moto("iam").get_user(request["UserName"])


def _boundary(caller: Caller, request: Fields) -> Fields:
    policy = caller.moto("iam").get_policy(request["PermissionsBoundary"])
    return {"PermissionsBoundaryType": "Policy", "PermissionsBoundaryArn": policy.arn}


def _refuse_while_any_remain(belongings: dict[str, object]) -> None:
    for what, remaining in belongings.items():
        if remaining:
            raise Refused("DeleteConflict", f"Cannot delete entity, must remove {what} first.", 409)
