"""An emulated AWS account, and what is really in it."""

import secrets
from dataclasses import dataclass, field, replace
from typing import Any

from emulator.identity import partition_of
from harness.cloud import Cloud
from harness.process import Json


def random_account_id() -> str:
    return str(10**11 + secrets.randbelow(9 * 10**11))


@dataclass(frozen=True)
class Account:
    name: str
    cloud: Cloud = field(repr=False)
    id: str = field(default_factory=random_account_id)
    region: str = "eu-west-2"

    @property
    def partition(self) -> str:
        return partition_of(self.region)

    @property
    def role(self) -> str:
        return f"arn:{self.partition}:iam::{self.id}:role/tfleet"

    @property
    def iam(self) -> Any:
        return self.cloud.client("iam", self.id, self.region)

    @property
    def route53(self) -> Any:
        return self.cloud.client("route53", self.id, self.region)

    @property
    def ec2(self) -> Any:
        return self.cloud.client("ec2", self.id, self.region)

    @property
    def ram(self) -> Any:
        return self.cloud.client("ram", self.id, self.region)

    def at(self, region: str) -> "Account":
        """The same account, seen in another region."""
        return replace(self, region=region)

    def managed_policy(self, name: str) -> str:
        return f"arn:{self.partition}:iam::aws:policy/{name}"

    def own_policy(self, name: str) -> str:
        return f"arn:{self.partition}:iam::{self.id}:policy/{name}"

    def roles(self) -> dict[str, Json]:
        """Without those of AWS's services."""
        all = _pages(self.iam, "list_roles", "Roles")
        return {it["RoleName"]: it for it in all if not it["Path"].startswith("/aws-")}

    def policies(self) -> set[str]:
        return {
            it["PolicyName"] for it in _pages(self.iam, "list_policies", "Policies", Scope="Local")
        }

    def role_grants(self, role: str) -> set[str]:
        managed = self.iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
        inline = self.iam.list_role_policies(RoleName=role)["PolicyNames"]
        return {*(it["PolicyName"] for it in managed), *inline}

    def users(self) -> set[str]:
        return {user["UserName"] for user in _pages(self.iam, "list_users", "Users")}

    def groups(self) -> set[str]:
        return {group["GroupName"] for group in _pages(self.iam, "list_groups", "Groups")}

    def tags(self, user: str) -> dict[str, str]:
        return {tag["Key"]: tag["Value"] for tag in self.iam.list_user_tags(UserName=user)["Tags"]}

    def grants(self, user: str) -> set[str]:
        """The names of a user's groups, managed policies and inline policies."""
        groups = _pages(self.iam, "list_groups_for_user", "Groups", UserName=user)
        managed = _pages(self.iam, "list_attached_user_policies", "AttachedPolicies", UserName=user)
        return {
            *(group["GroupName"] for group in groups),
            *(policy["PolicyName"] for policy in managed),
            *self.iam.list_user_policies(UserName=user)["PolicyNames"],
        }

    def boundary(self, user: str) -> str | None:
        boundary = self.iam.get_user(UserName=user)["User"].get("PermissionsBoundary")
        return str(boundary["PermissionsBoundaryArn"]) if boundary else None

    def access_keys(self, user: str) -> dict[str, str]:
        """Each key's status, under its id."""
        keys = _pages(self.iam, "list_access_keys", "AccessKeyMetadata", UserName=user)
        return {key["AccessKeyId"]: key["Status"] for key in keys}

    def secrets(self, user: str) -> dict[str, str]:
        """What only an emulator tells: the user's `password`, and each secret key under its id."""
        return dict(self.cloud.control("secrets", account=self.id, region=self.region, user=user))

    def iam_contents(self) -> Json:
        """Every user and group, without the ids and dates that differ between equal accounts."""
        groups = _pages(self.iam, "list_groups", "Groups")
        return {
            "users": {name: self._user(name) for name in self.users()},
            "groups": {group["GroupName"]: self._group(group["GroupName"]) for group in groups},
        }

    def vpcs(self) -> dict[str, str]:
        """The `Name` of each VPC that has one, under its id."""
        return _names(self.ec2.describe_vpcs()["Vpcs"], "VpcId")

    def machines(self) -> dict[str, str]:
        """The same for the instances that have not been terminated."""
        made = [
            it for all in self.ec2.describe_instances()["Reservations"] for it in all["Instances"]
        ]
        return _names([it for it in made if it["State"]["Name"] != "terminated"], "InstanceId")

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


def _names(objects: list[Json], id: str) -> dict[str, str]:
    tags = ((it[id], tag) for it in objects for tag in it.get("Tags", []))
    return {object: tag["Value"] for object, tag in tags if tag["Key"] == "Name"}


def _pages(client: Any, operation: str, key: str, **arguments: str) -> list[Json]:
    return [
        item for page in client.get_paginator(operation).paginate(**arguments) for item in page[key]
    ]
