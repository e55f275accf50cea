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

PAGE = 300
MAX_GROUP = 100
MAX_VALUE_CHARACTERS = 4000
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
    zones = caller.moto("route53").zones.values()
    if any(it.caller_reference == request["CallerReference"] for it in zones):
        raise Refused("HostedZoneAlreadyExists", "The caller reference has been used.", 409)
    zone = caller.moto("route53").create_hosted_zone(
        name,
        private_zone=bool(vpc),
        caller_reference=request["CallerReference"],
        vpcid=vpc.get("VPCId"),
        vpcregion=vpc.get("VPCRegion"),
        comment=(request.get("HostedZoneConfig") or {}).get("Comment"),
    )
    servers = [f"ns-{secrets.randbelow(10**6)}.awsdns-0{n}.example" for n in range(4)]
    reusable = request.get("DelegationSetId")
    if reusable:
        servers = caller.moto("route53").get_reusable_delegation_set(reusable).name_servers
    zone.delegation = None if vpc else {"Id": reusable, "NameServers": servers}
    soa = f"{servers[0]}. hostmaster.awsdns.example. 1 7200 900 1209600 86400"
    own = [("NS", 172_800, [f"{server}." for server in servers]), ("SOA", 900, [soa])]
    zone.rrsets = [
        Held.of({"Name": name, "Type": kind, "TTL": ttl, "ResourceRecords": _records(values)})
        for kind, ttl, values in own
    ]
    return {
        "HostedZone": zone,
        "DelegationSet": zone.delegation,
        "VPC": vpc or None,
        "Location": f"https://route53.amazonaws.com/2013-04-01{zone.id}",
        **caller.route53.submit(),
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
    weight = sum(2 if verb == "UPSERT" else 1 for verb, _ in changes)
    if not caller.route53.admits(caller.route53.changes, weight):
        raise Refused("Throttling", "Rate exceeded")
    sets = list(zone.rrsets)
    for verb, held in changes:
        _check_form(held)
        _apply(verb, held, sets, zone.name)
    for verb, held in changes:
        if verb != "DELETE":
            _check_references(held, sets, zone, caller)
            _check_group(held, sets)
    zone.rrsets = sets
    return caller.route53.submit()


@action("route53")
def get_change(caller: Caller, request: Fields) -> Fields | None:
    """moto answers for the changes that it made itself."""
    change = request["Id"].removeprefix("/change/")
    return caller.route53.look_up(change) if change in caller.route53.submitted else None


@action("route53")
def get_hosted_zone(caller: Caller, request: Fields) -> Fields:
    """moto gives every zone's delegation set an id, but only a reusable one has any."""
    zone = caller.moto("route53").get_hosted_zone(request["Id"])
    vpcs = [{"VPCId": it["vpc_id"], "VPCRegion": it["vpc_region"]} for it in zone.vpcs]
    return {"HostedZone": zone, "DelegationSet": zone.delegation, "VPCs": vpcs or None}


@action("route53")
def get_dnssec(caller: Caller, request: Fields) -> Fields:
    if (zone := _zone(caller, request)).private_zone:
        raise Refused("InvalidArgument", "Operation is unsupported for private hosted zones.")
    status = "SIGNING" if zone.id in caller.route53.signed_zones else "NOT_SIGNING"
    return {"Status": {"ServeSignature": status}, "KeySigningKeys": []}


@action("route53")
def enable_hosted_zone_dnssec(caller: Caller, request: Fields) -> Fields:
    caller.route53.signed_zones.add(_zone(caller, request).id)
    return caller.route53.submit()


@action("route53")
def delete_hosted_zone(caller: Caller, request: Fields) -> Fields:
    zone = caller.moto("route53").get_hosted_zone(request["Id"])
    if zone.id in caller.route53.signed_zones or len(zone.rrsets) > 2:
        raise Refused("HostedZoneNotEmpty", "The zone has other record sets, or DNSSEC.")
    caller.moto("route53").delete_hosted_zone(request["Id"])
    return caller.route53.submit()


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
    if held.type in ("CNAME", "DS") and name == apex:
        raise _invalid(f"RRSet of type {held.type} with DNS name {name} is not permitted at apex")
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


def _check_group(held: Held, sets: list[Held]) -> None:
    """As the whole batch leaves it, so that one batch can change a group's TTL."""
    group = [it for it in _named(sets, held.fields["Name"]) if it.type == held.type]
    if len(group) > MAX_GROUP:
        raise _invalid(f"RRSet {held} is one of more than {MAX_GROUP} of its name and type")
    ttls = {it.fields["TTL"] for it in group if "TTL" in it.fields}
    if len(ttls) > 1 and held.policies[0] in ("Weight", "MultiValueAnswer"):
        raise _invalid(f"RRSet {held} cannot be created as the sets must contain the same TTL")


def _check_form(held: Held) -> None:
    has = held.fields.__contains__
    if not (has("TTL") == has("ResourceRecords") != has("AliasTarget")):
        expected = "exactly one of [AliasTarget, all of [TTL, and ResourceRecords]]"
        raise Refused("InvalidInput", f"Invalid request: Expected {expected} in {held}")
    if len(held.policies) != has("SetIdentifier"):
        raise Refused("InvalidInput", f"Invalid request: one policy goes with an identifier {held}")
    if any(len(value) > MAX_VALUE_CHARACTERS for value in held.values):
        raise Refused("InvalidInput", f"Invalid request: a value of {held} is too long")
    if held.type == "DS" and held.policies:
        raise _invalid(f"RRSet {held} cannot have a routing policy")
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


def _invalid(message: str) -> Refused:
    return Refused("InvalidChangeBatch", f"[{message}]")
