"""IAM's lists, in pages, and its credential report, which is kept for four hours."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import quote

from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.world import CredentialReport, now

REPORT_LIFE = timedelta(hours=4)
DETAILS_PAGE = 100
"""IAM gives far fewer of these than the 1,000 that may be asked for."""


@action("iam")
def list_access_keys(caller: Caller, request: Fields) -> Fields:
    keys = caller.moto("iam").get_user(request["UserName"]).access_keys
    return _page(caller, request, [("AccessKeyMetadata", it) for it in keys], "AccessKeyMetadata")


@action("iam")
def list_attached_user_policies(caller: Caller, request: Fields) -> Fields:
    attached = caller.moto("iam").get_user(request["UserName"]).attached_managed_policies
    return _page(caller, request, [("AttachedPolicies", it) for it in attached], "AttachedPolicies")


@action("iam")
def list_groups_for_user(caller: Caller, request: Fields) -> Fields:
    groups = caller.moto("iam").get_groups_for_user(request["UserName"])
    return _page(caller, request, [("Groups", it) for it in groups], "Groups")


@action("iam")
def list_entities_for_policy(caller: Caller, request: Fields) -> Fields:
    arn, usage = (
        caller.moto("iam").get_policy(request["PolicyArn"]).arn,
        request.get("PolicyUsageFilter"),
    )
    users = [
        (f"Policy{noun}s", {f"{noun}Name": it.name})
        for noun, it in entities(caller)
        if (usage != "PermissionsBoundary" and arn in it.managed_policies)
        or (usage != "PermissionsPolicy" and arn == boundary_of(it))
    ]
    return _page(caller, request, users, "PolicyUsers")


@action("iam")
def get_account_authorization_details(caller: Caller, request: Fields) -> Fields:
    iam, wanted = caller.moto("iam"), request.get("Filter") or ["User", "Group", "Role"]
    items = [(f"{noun}DetailList", it) for noun, it in entities(caller) if noun in wanted]
    if "LocalManagedPolicy" in wanted or not request.get("Filter"):
        items += [("Policies", it) for it in iam.list_policies(False, "/", "Local")]
    size = min(request.get("MaxItems", DETAILS_PAGE), DETAILS_PAGE)
    page = _page(caller, request | {"MaxItems": size}, items, "UserDetailList")

    groups = defaultdict(list)
    for group in iam.groups.values():
        for member in group.users:
            groups[member.name].append(group.name)
    for noun in ("User", "Group", "Role"):
        key = f"{noun}DetailList"
        page[key] = [
            _details(iam, noun, it) | {"GroupList": groups[it.name]} for it in page.get(key, [])
        ]
    return page | {"Policies": [_policy_details(it) for it in page.get("Policies", [])]}


@action("iam")
def generate_credential_report(caller: Caller, request: Fields) -> Fields:
    last = caller.world.reports.get(caller.account)
    if last and now() - last.made < REPORT_LIFE:
        return {"State": "COMPLETE"}
    rows = [["user", "password_enabled", "access_key_1_last_rotated", "access_key_2_last_rotated"]]
    for user in caller.moto("iam").users.values():
        made = [f"{it.create_date:%Y-%m-%dT%H:%M:%S}+00:00" for it in user.access_keys]
        rows.append([user.name, str(bool(user.password)).lower(), *[*made, "N/A", "N/A"][:2]])
    csv.writer(text := io.StringIO()).writerows(rows)
    caller.world.reports[caller.account] = CredentialReport(text.getvalue().encode())
    return {"State": "STARTED"}


@action("iam")
def get_credential_report(caller: Caller, request: Fields) -> Fields:
    report = caller.world.reports.get(caller.account)
    if report is None:
        raise Refused("ReportNotPresent", "There is no credential report.", 410)
    if now() - report.made >= REPORT_LIFE:
        raise Refused("ReportExpired", "The credential report has expired.", 410)
    return {"Content": report.content, "ReportFormat": "text/csv", "GeneratedTime": report.made}


def entities(caller: Caller) -> Iterator[tuple[str, Any]]:
    iam = caller.moto("iam")
    for noun, all in (("User", iam.users), ("Group", iam.groups), ("Role", iam.roles)):
        yield from ((noun, it) for it in all.values())


def boundary_of(entity: Any) -> str | None:
    boundary = getattr(entity, "permissions_boundary", None)
    return str(boundary["PermissionsBoundaryArn"]) if boundary else None


def _page(caller: Caller, request: Fields, items: list[tuple[str, Any]], always: str) -> Fields:
    """Each item comes with the member of the answer that it goes in."""
    start = int(request.get("Marker", 0))
    end = start + (
        1 if caller.account in caller.world.short_pages else request.get("MaxItems", 100)
    )
    page: Fields = {always: [], "IsTruncated": end < len(items)}
    for member, item in items[start:end]:
        page.setdefault(member, []).append(item)
    return page | ({"Marker": str(end)} if page["IsTruncated"] else {})


def _details(iam: Any, noun: str, entity: Any) -> Fields:
    inline = [
        {"PolicyName": name, "PolicyDocument": quote(it)} for name, it in entity.policies.items()
    ]
    details = {
        f"{noun}Name": entity.name,
        "Path": entity.path,
        "Arn": entity.arn,
        f"{noun}PolicyList": inline,
        "AttachedManagedPolicies": entity.attached_managed_policies,
        "PermissionsBoundary": getattr(entity, "permissions_boundary", None),
    }
    if noun == "User":
        details["Tags"] = iam.tagger.list_tags_for_resource(entity.arn)["Tags"]
    if noun == "Role":
        details["Tags"] = iam.list_role_tags(entity.name)
        details["AssumeRolePolicyDocument"] = quote(entity.assume_role_policy_document)
        details["InstanceProfileList"] = entity.instance_profile_list
    return details


def _policy_details(policy: Any) -> Fields:
    versions = [
        {
            "Document": quote(it.document),
            "VersionId": it.version_id,
            "IsDefaultVersion": it.is_default,
        }
        for it in policy.versions
    ]
    return {
        "PolicyName": policy.name,
        "Arn": policy.arn,
        "Path": policy.path,
        "PolicyVersionList": versions,
    }
