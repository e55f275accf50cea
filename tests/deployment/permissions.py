"""Compares the calls in the emulator's log with the policies in deploy/iam."""

import json
from collections.abc import Iterable
from fnmatch import fnmatchcase

from deployment.tools import DEPLOY
from emulator.calls import Call

POLICIES = {
    path.stem: json.loads(path.read_text())["Statement"] for path in DEPLOY.glob("iam/*.json")
}
BUILT_IN = ("account-iam", "account-route53", "account-transit-gateway")
S3_ACTIONS = {"HeadObject": "GetObject", "ListObjectsV2": "ListBucket"}

NEVER_LOGGED = {
    # AWS checks these as part of another call.
    *(f"ec2:{it}ResourcePolicy" for it in ("Get", "Put", "Delete")),
    *("iam:CreateServiceLinkedRole", "iam:PassRole", "iam:TagPolicy"),
    *("kms:Decrypt", "kms:GenerateDataKey", "sts:SetSourceIdentity", "sts:TagSession"),
}
RARE = {
    # The provider's repair of a name whose letter case someone has changed.
    *("iam:UpdateGroup", "iam:UpdateUser"),
    # The repair of tags that someone has put on a health check.
    "route53:ChangeTagsForResource",
}


def actions(*policies: str) -> set[str]:
    allowing = (it for name in policies for it in POLICIES[name] if it["Effect"] == "Allow")
    return {action for statement in allowing for action in statement["Action"]}


def needed(call: Call) -> tuple[tuple[str, ...], str] | None:
    """The policies of which one has to allow the call, and its action. `None` for a call that
    needs no permission, or is a module's or a test's own."""
    action = f"{call.service}:{S3_ACTIONS.get(call.action, call.action)}"
    if action == "sts:GetCallerIdentity" or not call.access_key:
        return None
    if "tfleet-stack/cluster" in call.user_agent:
        return ("account-cluster",), action
    if call.session == "tfleet-directory":
        return ("directory",), action
    if call.session == "tfleet":
        return ("account-plan",) if call.role.endswith("-read") else BUILT_IN, action
    is_own = call.user_agent.startswith(("object_store", "aws-sdk-rust"))
    return (("worker",), action) if is_own and call.service in ("s3", "sts") else None


def refused(calls: Iterable[Call]) -> set[str]:
    """The calls that the shipped policies do not allow."""
    wanted = {(found, _role(call)) for call in calls if (found := needed(call))}
    return {
        f"{action} {role} is not allowed by {', '.join(policies)}"
        for (policies, action), role in wanted
        if not any(
            action in it["Action"] and it["Effect"] == "Allow" and _covers(it["Resource"], role)
            for name in policies
            for it in POLICIES[name]
        )
    }


def unused(calls: Iterable[Call]) -> set[str]:
    """The actions that the shipped policies allow, and that no call has needed."""
    used = {found[1] for call in calls if (found := needed(call))}
    return actions(*POLICIES) - used - NEVER_LOGGED - RARE


def _role(call: Call) -> str:
    return call.key.rpartition(":")[2] if call.action == "AssumeRole" else ""


def _covers(resources: str | list[str], role: str) -> bool:
    patterns = [resources] if isinstance(resources, str) else resources
    return not role or any(fnmatchcase(f"arn:aws:iam::111111111111:{role}", it) for it in patterns)
