"""Seeded sequences of a zone's versions, with every record type and routing policy."""

from collections.abc import Callable, Iterator
from random import Random

from harness.process import Json
from harness.resources import record

VALUES: dict[str, Callable[[int], object]] = {
    "A": lambda n: f"192.0.2.{n}",
    "AAAA": lambda n: f"2001:db8::{n}",
    "CAA": lambda n: f'0 issue "ca{n}.example.net; a=b"',
    "CNAME": lambda n: f"host{n}.example.net" + "." * (n % 2),
    "DS": lambda n: f"{n} 13 2 00ab",
    "HTTPS": lambda n: f'{n} . alpn="h2,h3"',
    "MX": lambda n: f"{n} mx.example.net.",
    "NAPTR": lambda n: f'{n} 1 "U" "E2U+sip" "!^.*$!sip:a@example.org!" .',
    "NS": lambda n: f"ns{n}.example.net.",
    "PTR": lambda n: f"192.0.2.{n}",
    "SPF": lambda n: f"v=spf1 ip4:192.0.2.{n} -all",
    "SRV": lambda n: f"1 {n} 443 sip.example.net.",
    "SSHFP": lambda n: f"4 2 {n:04x}",
    "SVCB": lambda n: f"{n} svc.example.net. port=8443",
    "TLSA": lambda n: f"3 1 1 {n:04x}",
    "TXT": lambda n: [f'{n} é "${{x}}" \\ {"k" * 300}', [f"a={n}", "b"], f"plain {n}"][n % 3],
}
POLICIES: dict[str, list[object]] = {
    "weight": [0, 7, 255],
    "region": ["eu-west-2", "us-east-1", "ap-south-1"],
    "geolocation": [{"continent": "EU"}, {"country": "*"}, {"country": "US", "subdivision": "WA"}],
    "failover": ["primary", "secondary"],
    "multivalue": [True, True],
}
CHECKS: list[Json] = [
    {"type": "HTTP", "fqdn": "a.example.net"},
    {"type": "HTTP", "fqdn": "a.example.net", "resource_path": "/up", "failure_threshold": 5},
    {"type": "HTTP", "fqdn": "a.example.net", "ip_address": "192.0.2.1"},
    {"type": "HTTPS_STR_MATCH", "fqdn": "b.example.net", "search_string": "ok"},
]
TARGET = record("target", "A", "192.0.2.1")


def versions(seed: int, count: int) -> Iterator[list[Json]]:
    """The first has everything. In each later one, some names change in some way."""
    random = Random(seed)
    shapes = [*VALUES, *POLICIES, "checked", "alias", "foreign alias"]
    names = [f"n{n}" for n in range(len(shapes) - 2)] + ["*.wild", "0/25"]
    chosen = dict(zip(names, shapes, strict=True))
    sets = {name: _sets(name, shape, random) for name, shape in chosen.items()}
    for _ in range(count):
        yield [TARGET, *(it for own in sets.values() for it in own)]
        for name in names:
            if random.random() < 0.25 and name.startswith("n"):
                chosen[name] = random.choice([*shapes, "nothing"])
            if random.random() < 0.6 or chosen[name] == "checked":
                sets[name] = _sets(name, chosen[name], random)


def _sets(name: str, shape: str, random: Random) -> list[Json]:
    ttl, numbers = random.choice([60, 300]), random.sample(range(1, 9), 3)
    if shape in VALUES:
        values = [
            VALUES[shape](n) for n in numbers[: 1 if shape == "CNAME" else numbers[0] % 3 + 1]
        ]
        return [record(name, shape, ttl=ttl) | {"values": values}]
    if shape in POLICIES:
        settings = random.sample(POLICIES[shape], 2)
        return [
            record(name, "A", f"192.0.2.{n}", ttl=ttl, set_identifier=label, **{shape: setting})
            for label, n, setting in zip(["blue", "Green one"], numbers, settings, strict=False)
        ]
    foreign = {"name": f"d{numbers[0]}.example.net", "zone_id": "Z2FDTNDATAQYW2"}
    check = {"set_identifier": "a", "failover": "primary", "health_check": random.choice(CHECKS)}
    return {
        "alias": [record(name, "A", alias={"name": "target", "evaluate_target_health": ttl > 60})],
        "foreign alias": [record(name, "AAAA", alias=foreign)],
        "checked": [record(name, "A", "192.0.2.1", **check)],
        "nothing": [],
    }[shape]
