"""Hosted zones that are created and read directly."""

import uuid
from dataclasses import dataclass
from itertools import batched
from typing import Any, Self

from harness.account import Account
from harness.process import Json
from harness.resources import record

ADDRESS = "192.0.2.1"


@dataclass(frozen=True)
class Hosted:
    account: Account
    domain: str
    id: str

    @classmethod
    def create(cls, account: Account, domain: str, *sets: Json, **arguments: Any) -> Self:
        made = account.route53.create_hosted_zone(
            Name=domain, CallerReference=uuid.uuid4().hex, **arguments
        )
        zone = cls(account, domain, made["HostedZone"]["Id"].removeprefix("/hostedzone/"))
        for batch in batched(sets, 500):
            zone.change(*(("CREATE", each) for each in batch))
        return zone

    @classmethod
    def find(cls, account: Account, domain: str) -> Self:
        return cls(account, domain, account.zone_id(domain))

    def change(self, *changes: tuple[str, Json]) -> None:
        """One batch of actions, each on a set whose name is relative or has a final dot."""
        batch = [
            {"Action": verb, "ResourceRecordSet": each | {"Name": self._full(each["Name"])}}
            for verb, each in changes
        ]
        self.account.route53.change_resource_record_sets(
            HostedZoneId=self.id, ChangeBatch={"Changes": batch}
        )

    def sets(self) -> list[Json]:
        """Without the two that Route 53 makes itself."""
        own = [(f"{self.domain}.", kind) for kind in ("NS", "SOA")]
        return [
            s for s in self.listing()["ResourceRecordSets"] if (s["Name"], s["Type"]) not in own
        ]

    def listing(self) -> Json:
        """What `aws route53 list-resource-record-sets` prints."""
        paginator = self.account.route53.get_paginator("list_resource_record_sets")
        return dict(paginator.paginate(HostedZoneId=self.id).build_full_result())

    def answers(self, name: str) -> dict[str, list[str]]:
        """The values of a name by type, whatever sets they are in."""
        found: dict[str, list[str]] = {}
        for each in self.sets():
            if each["Name"] == self._full(name):
                values = [record["Value"] for record in each.get("ResourceRecords", [])]
                found[each["Type"]] = sorted(found.get(each["Type"], []) + values)
        return found

    def name_servers(self) -> list[str]:
        found = self.account.route53.get_hosted_zone(Id=self.id)
        return sorted(found["DelegationSet"]["NameServers"])

    def _full(self, name: str) -> str:
        return name if name.endswith(".") else f"{name}.{self.domain}.".removeprefix("@.")


def rrset(name: str, type: str, *values: str, **fields: object) -> Json:
    """A record set as boto3 takes it."""
    data = {"TTL": 300, "ResourceRecords": [{"Value": value} for value in values]}
    return {"Name": name, "Type": type, **(data if values else {}), **fields}


def alias_to(name: str, zone_id: str) -> Json:
    return {"DNSName": name, "HostedZoneId": zone_id, "EvaluateTargetHealth": False}


def with_hosts(account: Account, domain: str, count: int) -> tuple[Hosted, list[Json]]:
    """A zone of `host0`, `host1` and so on, and the records that declare them."""
    names = [f"host{number}" for number in range(count)]
    hosted = Hosted.create(account, domain, *(rrset(name, "A", ADDRESS) for name in names))
    return hosted, [record(name, "A", ADDRESS) for name in names]
