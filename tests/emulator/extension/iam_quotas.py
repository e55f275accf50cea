"""IAM's default quotas, and its rules for managed policies' names and deletion."""

from typing import Any

from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.iam_lists import boundary_of, entities

MAX_GRANTS = 10
MAX_INLINE = {"User": 2048, "Group": 5120, "Role": 10_240}


@action("iam")
def add_user_to_group(caller: Caller, request: Fields) -> None:
    groups = caller.moto("iam").get_groups_for_user(request["UserName"])
    _admit({it.name for it in groups} | {request["GroupName"]}, "GroupsPerUser")


@action("iam")
def attach_user_policy(caller: Caller, request: Fields) -> None:
    _attach(caller, request, "User")


@action("iam")
def attach_group_policy(caller: Caller, request: Fields) -> None:
    _attach(caller, request, "Group")


@action("iam")
def attach_role_policy(caller: Caller, request: Fields) -> None:
    _attach(caller, request, "Role")


@action("iam")
def put_user_policy(caller: Caller, request: Fields) -> None:
    _put(caller, request, "User")


@action("iam")
def put_group_policy(caller: Caller, request: Fields) -> None:
    _put(caller, request, "Group")


@action("iam")
def put_role_policy(caller: Caller, request: Fields) -> None:
    _put(caller, request, "Role")


@action("iam")
def create_policy(caller: Caller, request: Fields) -> None:
    own = caller.moto("iam").list_policies(False, "/", "Local")
    if request["PolicyName"].lower() in {it.name.lower() for it in own}:
        raise Refused("EntityAlreadyExists", "A policy of that name already exists.", 409)


@action("iam")
def delete_policy(caller: Caller, request: Fields) -> None:
    if any(boundary_of(it) == request["PolicyArn"] for _, it in entities(caller)):
        raise Refused("DeleteConflict", "Cannot delete a policy that is used as a boundary.", 409)


def _attach(caller: Caller, request: Fields, noun: str) -> None:
    attached = _entity(caller, request, noun).managed_policies
    _admit({*attached, request["PolicyArn"]}, f"PoliciesPer{noun}")


def _put(caller: Caller, request: Fields, noun: str) -> None:
    policies = _entity(caller, request, noun).policies
    documents = policies | {request["PolicyName"]: request["PolicyDocument"]}
    if sum(len("".join(it.split())) for it in documents.values()) > MAX_INLINE[noun]:
        message = f"Maximum policy size of {MAX_INLINE[noun]} bytes exceeded"
        raise Refused("LimitExceeded", message, 409)


def _entity(caller: Caller, request: Fields, noun: str) -> Any:
    return getattr(caller.moto("iam"), f"get_{noun.lower()}")(request[f"{noun}Name"])


def _admit(grants: set[str], quota: str) -> None:
    if len(grants) > MAX_GRANTS:
        raise Refused("LimitExceeded", f"Cannot exceed quota for {quota}: {MAX_GRANTS}", 409)
