"""An emulated AWS account, and what is really in it."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from harness.cloud import Cloud
from harness.process import Json


def random_account_id() -> str:
    return str(10**11 + secrets.randbelow(9 * 10**11))


@dataclass(frozen=True)
class Account:
    name: str
    cloud: Cloud = field(repr=False)
    id: str = field(default_factory=random_account_id)

    @property
    def role(self) -> str:
        return f"arn:aws:iam::{self.id}:role/tfleet"

    @property
    def iam(self) -> Any:
        return self.cloud.client("iam", self.id)

    @property
    def route53(self) -> Any:
        return self.cloud.client("route53", self.id)

    def users(self) -> set[str]:
        return {user["UserName"] for user in _pages(self.iam, "list_users", "Users")}

    def tags(self, user: str) -> dict[str, str]:
        return {tag["Key"]: tag["Value"] for tag in self.iam.list_user_tags(UserName=user)["Tags"]}

    def iam_contents(self) -> Json:
        """Every user and group, without the ids and dates that differ between equal accounts."""
        groups = _pages(self.iam, "list_groups", "Groups")
        return {
            "users": {name: self._user(name) for name in self.users()},
            "groups": {group["GroupName"]: self._group(group["GroupName"]) for group in groups},
        }

    def zones(self) -> list[str]:
        """A list, since Route 53 allows two zones of one name."""
        return sorted(zone["Name"].rstrip(".") for zone in self._zones())

    def zone_id(self, name: str) -> str:
        [zone] = (zone for zone in self._zones() if zone["Name"] == f"{name}.")
        return str(zone["Id"]).removeprefix("/hostedzone/")

    def records(self, zone: str) -> dict[tuple[str, str], Json]:
        """Record sets by name and type, without the two that Route 53 makes itself."""
        found = _pages(
            self.route53,
            "list_resource_record_sets",
            "ResourceRecordSets",
            HostedZoneId=self.zone_id(zone),
        )
        records = {(r["Name"].rstrip(".").replace("\\052", "*"), r["Type"]): r for r in found}
        return {key: r for key, r in records.items() if key not in ((zone, "NS"), (zone, "SOA"))}

    def values(self, zone: str) -> dict[tuple[str, str], list[str]]:
        return {
            key: sorted(value["Value"] for value in record.get("ResourceRecords", []))
            for key, record in self.records(zone).items()
        }

    def _zones(self) -> list[Json]:
        return _pages(self.route53, "list_hosted_zones", "HostedZones")

    def _user(self, name: str) -> Json:
        groups = self.iam.list_groups_for_user(UserName=name)["Groups"]
        return {
            "tags": self.tags(name),
            "groups": sorted(group["GroupName"] for group in groups),
            "policies": {
                policy: self.iam.get_user_policy(UserName=name, PolicyName=policy)["PolicyDocument"]
                for policy in self.iam.list_user_policies(UserName=name)["PolicyNames"]
            },
        }

    def _group(self, name: str) -> Json:
        attached = self.iam.list_attached_group_policies(GroupName=name)["AttachedPolicies"]
        return {"managed_policies": sorted(policy["PolicyName"] for policy in attached)}


def _pages(client: Any, operation: str, key: str, **arguments: str) -> list[Json]:
    return [
        item for page in client.get_paginator(operation).paginate(**arguments) for item in page[key]
    ]
