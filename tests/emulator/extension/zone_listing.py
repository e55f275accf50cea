"""An account's zones by name, and their tags. moto lists only the one name, and has no pages."""

from typing import Any

from emulator.extension.dispatch import Caller, Fields, Refused, action

PAGE = 100
TAG_BATCH = 10


@action("route53")
def list_hosted_zones_by_name(caller: Caller, request: Fields) -> Fields:
    """From `DNSName` on, in the order of the names with their labels reversed."""
    start: tuple[str, str] = (_place(request.get("DNSName") or ""), request.get("HostedZoneId", ""))
    size = min(int(request.get("MaxItems") or PAGE), PAGE)
    zones = sorted(caller.moto("route53").zones.values(), key=_key)
    zones = [zone for zone in zones if _key(zone) >= start]
    page = {"HostedZones": zones[:size], "IsTruncated": len(zones) > size, "MaxItems": str(size)}
    for following in zones[size : size + 1]:
        page |= {"NextDNSName": following.name, "NextHostedZoneId": following.resource_id}
    return page


@action("route53")
def list_tags_for_resources(caller: Caller, request: Fields) -> None:
    """Only refuses. moto gives the answer."""
    if len(request["ResourceIds"]) > TAG_BATCH:
        raise Refused("InvalidInput", f"ResourceIds may have at most {TAG_BATCH} members.")
    for zone in request["ResourceIds"] if request["ResourceType"] == "hostedzone" else []:
        caller.moto("route53").get_hosted_zone(zone)


def _key(zone: Any) -> tuple[str, str]:
    return _place(zone.name), zone.resource_id


def _place(name: str) -> str:
    return "".join(f"{label}." for label in reversed(name.lower().split(".")) if label)
