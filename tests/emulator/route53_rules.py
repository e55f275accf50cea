"""Record sets as Route 53 keeps them, after its API reference.

moto takes nearly any change, applies half of a batch, pages through a zone wrongly where names
have several sets, and sorts the whole zone for each call. Here a zone's `rrsets` stay sorted.
"""

import re
import secrets
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.world import now

PAGE = 300
MAX_BATCH_VALUES = 1000
MAX_BATCH_CHARACTERS = 32_000
POLICIES = (
    "Weight",
    "Region",
    "GeoLocation",
    "Failover",
    "MultiValueAnswer",
    "GeoProximityLocation",
    "CidrRoutingConfig",
)
ONE_SET_EACH = ("Region", "GeoLocation", "Failover")
ESCAPE = re.compile(r"\\([0-3][0-7]{2})")
STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
KEY = attrgetter("key")

type Key = tuple[str, str, str]


@dataclass(frozen=True)
class Held:
    key: Key
    """Its place in a listing."""
    fields: Fields

    @classmethod
    def of(cls, given: Fields) -> "Held":
        fields = {name: value for name, value in given.items() if value not in (None, [], {})}
        fields["Name"] = _spelt(fields["Name"])
        if alias := fields.get("AliasTarget"):
            fields["AliasTarget"] = alias | {"DNSName": _spelt(alias["DNSName"])}
        return cls(_key(fields["Name"], fields["Type"], fields.get("SetIdentifier", "")), fields)

    @property
    def type(self) -> str:
        """moto reads this to tell whether a zone is empty."""
        return self.key[1]

    @property
    def values(self) -> list[str]:
        return sorted(record["Value"] for record in self.fields.get("ResourceRecords", []))

    @property
    def policies(self) -> list[str]:
        return [policy for policy in POLICIES if policy in self.fields]

    def matches(self, other: "Held") -> bool:
        mine, theirs = (held.fields | {"ResourceRecords": held.values} for held in (self, other))
        return mine == theirs

    def __str__(self) -> str:
        identifier = f", set-identifier='{self.key[2]}'" if self.key[2] else ""
        return f"[name='{self.fields['Name']}', type='{self.type}'{identifier}]"


@action("route53")
def create_hosted_zone(caller: Caller, request: Fields) -> Fields:
    """A VPC makes a zone private, and each zone gets name servers of its own."""
    name, vpc = _spelt(request["Name"]), request.get("VPC") or {}
    zone = caller.moto("route53").create_hosted_zone(
        name,
        private_zone=bool(vpc),
        caller_reference=request["CallerReference"],
        vpcid=vpc.get("VPCId"),
        vpcregion=vpc.get("VPCRegion"),
        comment=(request.get("HostedZoneConfig") or {}).get("Comment"),
    )
    servers = [f"ns-{secrets.randbelow(10**6)}.awsdns-0{n}.example" for n in range(4)]
    zone.delegation_set.name_servers = servers
    soa = f"{servers[0]}. hostmaster.awsdns.example. 1 7200 900 1209600 86400"
    own = [("NS", 172_800, [f"{server}." for server in servers]), ("SOA", 900, [soa])]
    zone.rrsets = [
        Held.of({"Name": name, "Type": kind, "TTL": ttl, "ResourceRecords": _records(values)})
        for kind, ttl, values in own
    ]
    return {
        "HostedZone": zone,
        "DelegationSet": None if vpc else zone.delegation_set,
        "VPC": vpc or None,
        "Location": f"https://route53.amazonaws.com/2013-04-01{zone.id}",
        **_change_info(),
    }


@action("route53")
def list_resource_record_sets(caller: Caller, request: Fields) -> Fields:
    sets: list[Held] = _zone(caller, request).rrsets
    size = min(int(request.get("MaxItems") or PAGE), PAGE)
    name, kind, identifier = (
        request.get(f"StartRecord{part}") or "" for part in ("Name", "Type", "Identifier")
    )
    start = bisect_left(sets, _key(_spelt(name), kind, identifier), key=KEY) if name else 0
    page = {
        "ResourceRecordSets": [held.fields for held in sets[start : start + size]],
        "IsTruncated": start + size < len(sets),
        "MaxItems": str(size),
    }
    for following in sets[start + size : start + size + 1]:
        page["NextRecordName"] = following.fields["Name"]
        page["NextRecordType"] = following.type
        page["NextRecordIdentifier"] = following.fields.get("SetIdentifier")
    return page


@action("route53")
def change_resource_record_sets(caller: Caller, request: Fields) -> Fields:
    """The changes are made in order on a copy, which replaces the zone only if all are good."""
    zone = _zone(caller, request)
    changes = [
        (change["Action"], Held.of(change["ResourceRecordSet"]))
        for change in request["ChangeBatch"]["Changes"]
    ]
    _check_size(changes)
    sets = list(zone.rrsets)
    for verb, held in changes:
        _check_form(held)
        _apply(verb, held, sets, zone.name)
    for verb, held in changes:
        if verb != "DELETE":
            _check_references(held, sets, zone, caller)
    zone.rrsets = sets
    return _change_info()


@action("route53")
def list_health_checks(caller: Caller, _request: Fields) -> Fields:
    """moto leaves out whether there is another page."""
    checks = caller.moto("route53").list_health_checks()
    return {"HealthChecks": checks, "IsTruncated": False, "Marker": "", "MaxItems": "100"}


def _apply(verb: str, held: Held, sets: list[Held], apex: str) -> None:
    name = held.fields["Name"]
    if name != apex and not name.endswith(f".{apex}"):
        raise _invalid(f"RRSet with DNS name {name} is not permitted in zone {apex}")
    position = bisect_left(sets, held.key, key=KEY)
    present = position < len(sets) and sets[position].key == held.key
    if verb == "DELETE":
        tried = f"Tried to delete resource record set {held}"
        if not present:
            raise _invalid(f"{tried} but it was not found")
        if not sets[position].matches(held):
            raise _invalid(f"{tried} but the values provided do not match the current values")
        if name == apex and held.type in ("NS", "SOA"):
            raise _invalid(f"A HostedZone must contain its own {held.type} record.")
        del sets[position]
        return
    if present and verb == "CREATE":
        raise _invalid(f"Tried to create resource record set {held} but it already exists")
    if held.type == "CNAME" and name == apex:
        raise _invalid(f"RRSet of type CNAME with DNS name {name} is not permitted at apex")
    for other in _named(sets, name):
        _check_beside(held, other)
    sets[position : position + present] = [held]


def _check_beside(held: Held, other: Held) -> None:
    what = f"RRSet of type {held.type} with DNS name {held.fields['Name']} is not permitted"
    if held.type != other.type:
        if "CNAME" in (held.type, other.type):
            raise _invalid(f"{what} as it conflicts with other records with the same DNS name")
    elif held.policies != other.policies:
        raise _invalid(f"{what} as a set with another routing policy has the same name and type")
    elif held.key != other.key and any(
        policy in ONE_SET_EACH and held.fields[policy] == other.fields[policy]
        for policy in held.policies
    ):
        raise _invalid(f"{what} as another set has the same {held.policies[0]}")


def _check_form(held: Held) -> None:
    has = held.fields.__contains__
    if not (has("TTL") == has("ResourceRecords") != has("AliasTarget")):
        expected = "exactly one of [AliasTarget, all of [TTL, and ResourceRecords]]"
        raise Refused("InvalidInput", f"Invalid request: Expected {expected} in {held}")
    if len(held.policies) != has("SetIdentifier"):
        raise Refused("InvalidInput", f"Invalid request: one policy goes with an identifier {held}")
    if len(set(held.values)) < len(held.values):
        raise _invalid(f"Duplicate Resource Record in {held}")
    for value in held.values if held.type in ("TXT", "SPF") else []:
        if STRING.sub("", value).strip() or not value:
            raise _invalid("InvalidCharacterString (Value should be enclosed in quotation marks)")
        if any(len(re.sub(r"\\(\d{3}|.)", "x", text)) > 255 for text in STRING.findall(value)):
            raise _invalid("CharacterStringTooLong (Value is too long)")


def _check_references(held: Held, sets: list[Held], zone: Any, caller: Caller) -> None:
    alias, check = held.fields.get("AliasTarget"), held.fields.get("HealthCheckId")
    if alias and alias["HostedZoneId"] == zone.resource_id:
        targets = _named(sets, alias["DNSName"])
        if all(target.type != held.type for target in targets):
            tried = f"Tried to create an alias that targets {alias['DNSName']}, type {held.type}"
            raise _invalid(f"{tried}, but that target was not found")
    if check and check not in caller.moto("route53").health_checks:
        raise Refused("NoSuchHealthCheck", f"No health check exists with the id {check}", 404)


def _check_size(changes: list[tuple[str, Held]]) -> None:
    values = [v for verb, held in changes for v in held.values * (2 if verb == "UPSERT" else 1)]
    if len(values) > MAX_BATCH_VALUES:
        raise _invalid(f"Number of records limit of {MAX_BATCH_VALUES} exceeded.")
    if sum(map(len, values)) > MAX_BATCH_CHARACTERS:
        raise _invalid(f"RDATA character limit of {MAX_BATCH_CHARACTERS} exceeded.")


def _zone(caller: Caller, request: Fields) -> Any:
    return caller.moto("route53").get_hosted_zone(request["HostedZoneId"])


def _named(sets: list[Held], name: str) -> list[Held]:
    first, last = _key(name, "", ""), _key(name, "~", "")
    return sets[bisect_left(sets, first, key=KEY) : bisect_right(sets, last, key=KEY)]


def _key(name: str, kind: str, identifier: str) -> Key:
    return ".".join(reversed(name.removesuffix(".").split("."))) + ".", kind, identifier


def _spelt(name: str) -> str:
    """In lower case, with a final dot, and with an octal escape for anything unusual."""

    def spell(label: str) -> str:
        plain = ESCAPE.sub(lambda escape: chr(int(escape[1], 8)), label).lower()
        return re.sub(r"[^a-z0-9_-]", lambda odd: f"\\{ord(odd[0]):03o}", plain)

    return "".join(f"{spell(label)}." for label in name.removesuffix(".").split("."))


def _records(values: list[str]) -> list[Fields]:
    return [{"Value": value} for value in values]


def _change_info() -> Fields:
    return {"ChangeInfo": {"Id": "/change/C1", "Status": "INSYNC", "SubmittedAt": now()}}


def _invalid(message: str) -> Refused:
    return Refused("InvalidChangeBatch", f"[{message}]")
