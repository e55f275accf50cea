"""octoDNS, as an independent reader of zone files and of what Route 53 holds."""

import os
import re
from pathlib import Path
from typing import Any

import dns.zone
from octodns.provider.yaml import YamlProvider
from octodns.zone import Zone
from octodns_route53 import Route53Provider

from harness.account import Account


def real_zones() -> list[Path]:
    """The octoDNS files in the folder that TFLEET_TEST_ZONES names, smallest first."""
    folder = os.environ.get("TFLEET_TEST_ZONES")
    files = Path(folder).resolve().glob("*.yaml") if folder else []
    return sorted(files, key=lambda file: (file.stat().st_size, file.name))


def differences(account: Account, zone_file: Path) -> list[Any]:
    """The changes that octoDNS would make to have the account match the file."""
    plan = _route53(account).plan(_read(zone_file), lenient=True)
    return [change for change in (plan.changes if plan else []) if not _excused(change)]


def sync(account: Account, zone_file: Path) -> None:
    route53 = _route53(account)
    if plan := route53.plan(_read(zone_file), lenient=True):
        route53.apply(plan)


def as_bind(zone_file: Path, relative: bool) -> str:
    """The zone less its aliases, as octoDNS reads it and dnspython writes it."""
    lines = []
    for record in _read(zone_file).records:
        if record._type == "Route53Provider/ALIAS":
            continue
        for value in getattr(record, "values", None) or [record.value]:
            if record._type == "TXT":
                # octoDNS takes a file's string breaks and escaped quotes for text.
                value = type(value)(_without_breaks(value).replace('\\"', '"'))
            lines.append(f"{record.fqdn} {record.ttl} IN {record._type} {value.to_rdata_text()}")
    # Under the root, a host name that lacks its final dot is a full one, as it is to Route 53.
    text = "\n".join(["$ORIGIN .", *lines])
    zone = dns.zone.from_text(text, zone_file.stem, relativize=False, check_origin=False)
    return zone.to_text(relativize=relative, want_origin=True)


def _without_breaks(text: str) -> str:
    return re.sub(r'(?<!\\)""', "", text)


def _read(zone_file: Path) -> Any:
    zone = Zone(f"{zone_file.stem}.", [])
    source = YamlProvider("files", zone_file.parent, enforce_order=False, escaped_semicolons=True)
    source.populate(zone, lenient=True)
    return zone


def _route53(account: Account) -> Any:
    class Emulated(Route53Provider):  # type: ignore[misc]
        def client(self, **_: object) -> Any:
            return account.route53

    return Emulated("route53", strict_supports=False)


def _excused(change: Any) -> bool:
    old, new = change.existing, change.new
    if change.record._type == "NS" and change.record.name == "":
        return True  # Route 53 gives each new zone its own name servers.
    if change.record._type == "TXT" and old and new and old.ttl == new.ttl:
        # In a file, "" is a break between two strings, and octoDNS takes it for text. Only the
        # file's side is forgiven: quotes that reached Route 53 would break a DKIM key.
        return sorted(old.values) == sorted(map(_without_breaks, new.values))
    return False
