"""Private hosted zones and other accounts' VPCs: the zone's owner permits, the VPC's associates."""

from collections.abc import Iterator
from typing import Any

from moto.backends import get_backend

from emulator.extension.dispatch import Caller, Fields, Refused, action


@action("route53")
def create_vpc_association_authorization(caller: Caller, request: Fields) -> Fields:
    authorized = _authorizations(caller, request)
    if request["VPC"] not in authorized:
        authorized.append(request["VPC"])
    return request


@action("route53")
def delete_vpc_association_authorization(caller: Caller, request: Fields) -> Fields:
    """An association that has been made stays."""
    authorized = _authorizations(caller, request)
    if request["VPC"] not in authorized:
        raise Refused("VPCAssociationAuthorizationNotFound", "The VPC is not authorized.", 404)
    authorized.remove(request["VPC"])
    return {}


@action("route53")
def list_vpc_association_authorizations(caller: Caller, request: Fields) -> Fields:
    return {"HostedZoneId": request["HostedZoneId"], "VPCs": _authorizations(caller, request)}


@action("route53")
def associate_vpc_with_hosted_zone(caller: Caller, request: Fields) -> Fields:
    (owner, zone), vpc = _anyones_zone(caller, request), request["VPC"]
    if not zone.private_zone:
        raise Refused("PublicZoneVPCAssociation", f"{zone.resource_id} is a public zone.")
    if not _owns_vpc(caller, vpc):
        raise Refused("InvalidVPCId", f"{vpc['VPCId']} is not yours in {vpc['VPCRegion']}.")
    if owner != caller.account and vpc not in caller.world.authorizations.get(zone.resource_id, []):
        message = f"{vpc['VPCId']} has not been authorized to associate with {zone.resource_id}."
        raise Refused("NotAuthorizedException", message, 401)
    if any(other.name == zone.name for _, other in _zones_in(caller, vpc)):
        message = f"{vpc['VPCId']} is already associated with a zone for {zone.name}"
        raise Refused("ConflictingDomainExists", message)
    zone.add_vpc(vpc["VPCId"], vpc["VPCRegion"])
    return caller.route53.submit()


@action("route53")
def disassociate_vpc_from_hosted_zone(caller: Caller, request: Fields) -> Fields:
    (owner, zone), vpc = _anyones_zone(caller, request), request["VPC"]
    if owner != caller.account and not _owns_vpc(caller, vpc):
        raise Refused("AccessDenied", "Neither the zone nor the VPC is yours.", 403)
    if (owner, zone) not in _zones_in(caller, vpc):
        raise Refused("VPCAssociationNotFound", f"{vpc['VPCId']} is not associated.", 404)
    if len(zone.vpcs) == 1:
        raise Refused("LastVPCAssociation", "A private zone needs at least one VPC.")
    zone.delete_vpc(vpc["VPCId"])
    return caller.route53.submit()


@action("route53")
def list_hosted_zones_by_vpc(caller: Caller, request: Fields) -> Fields:
    if not _owns_vpc(caller, request):
        raise Refused("AccessDenied", f"The VPC {request['VPCId']} is not owned by you.", 403)
    summaries = [
        {"HostedZoneId": zone.resource_id, "Name": zone.name, "Owner": {"OwningAccount": owner}}
        for owner, zone in _zones_in(caller, request)
    ]
    return {"HostedZoneSummaries": summaries, "MaxItems": "100"}


def _authorizations(caller: Caller, request: Fields) -> list[dict[str, str]]:
    zone = caller.moto("route53").get_hosted_zone(request["HostedZoneId"])
    return caller.world.authorizations.setdefault(zone.resource_id, [])


def _all_zones(caller: Caller) -> Iterator[tuple[str, Any]]:
    for owner, partitions in get_backend("route53").items():
        for zone in partitions[caller.partition].zones.values():
            yield owner, zone


def _anyones_zone(caller: Caller, request: Fields) -> tuple[str, Any]:
    for owner, zone in _all_zones(caller):
        if zone.resource_id == request["HostedZoneId"]:
            return owner, zone
    raise Refused("NoSuchHostedZone", f"No hosted zone has the id {request['HostedZoneId']}", 404)


def _zones_in(caller: Caller, vpc: Fields) -> list[tuple[str, Any]]:
    entry = {"vpc_id": vpc["VPCId"], "vpc_region": vpc["VPCRegion"]}
    return [(owner, zone) for owner, zone in _all_zones(caller) if entry in zone.vpcs]


def _owns_vpc(caller: Caller, vpc: Fields) -> bool:
    return vpc["VPCId"] in Caller(caller.world, caller.account, vpc["VPCRegion"]).moto("ec2").vpcs
