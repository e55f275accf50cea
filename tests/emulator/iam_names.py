"""IAM ignores the letter case of names, and a policy's path. moto does neither."""

from collections.abc import Iterable
from typing import Any

from moto.backends import get_backend

from emulator.calls import Call
from emulator.identity import partition_of
from emulator.wire import Request


def respelt(call: Call, request: Request) -> Request:
    """The request, with each name as IAM has it."""
    if call.service != "iam":
        return request
    iam, form = get_backend("iam")[call.account][partition_of(call.region)], request.form
    changes = {}
    for field, known in (("UserName", iam.users), ("GroupName", iam.groups)):
        if field in form and form[field] not in known:
            changes[field] = _among(known, form[field])
    if "RoleName" in form:
        changes["RoleName"] = _among((it.name for it in iam.roles.values()), form["RoleName"])
    for field in ("PolicyArn", "PermissionsBoundary"):
        if field in form and form[field] not in iam.managed_policies:
            same = (it for it in iam.managed_policies if policy_key(it) == policy_key(form[field]))
            changes[field] = next(same, form[field])
    if "PolicyName" in form and (owner := _owner(iam, form | changes)):
        changes["PolicyName"] = _among(owner.policies, form["PolicyName"])
    return request.with_form(changes) if changes else request


def policy_key(arn: str) -> tuple[str, str]:
    return arn.partition(":policy/")[0], arn.rpartition("/")[2].lower()


def _among(known: Iterable[str], name: str) -> str:
    return next((it for it in known if it.lower() == name.lower()), name)


def _owner(iam: Any, form: dict[str, str]) -> Any:
    roles = (it for it in iam.roles.values() if it.name == form.get("RoleName"))
    return (
        iam.users.get(form.get("UserName"))
        or iam.groups.get(form.get("GroupName"))
        or next(roles, None)
    )
