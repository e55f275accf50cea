"""The events: users that change, move between accounts and go, and zones that change."""

from collections import Counter
from dataclasses import dataclass
from random import Random

from harness.process import Json
from harness.resources import delete_event, put_event, record, user, zone

ACCOUNTS = ("prod", "staging", "dev")
USERS = tuple(f"user-{number}" for number in range(24))
ZONES = {"example.org": "prod", "example.net": "staging"}

ZONE_SHARE = 0.01  # The provider sleeps 15 s after each Route 53 write.
DELETE_SHARE = 0.15
LATE_SHARE = 0.1
LATE_BY = 60
"""At most this many events, which is enough for a later revision of the same user to overtake."""


@dataclass(frozen=True)
class Change:
    """One version of a resource. It carries its revision into the cloud, as a tag or a record."""

    name: str
    revision: int
    accounts: tuple[str, ...]
    """Where the resource is to be. Nowhere is a delete."""

    @property
    def id(self) -> str:
        return f"{self.name}@{self.revision}"

    def event(self) -> Json:
        if not self.accounts:
            event = delete_event("iam_user", self.name, revision=self.revision)
        elif self.name in ZONES:
            mark = record("revision", "TXT", str(self.revision))
            document = zone(self.name, mark, account=self.accounts[0])
            event = put_event(document | {"revision": self.revision})
        else:
            tags = {"revision": str(self.revision)}
            event = put_event(user(self.name, *self.accounts, tags=tags, revision=self.revision))
        return event | {"id": self.id}


def changes(seed: int, count: int) -> list[Change]:
    """In the order in which they are sent."""
    random = Random(f"events {seed}")
    revisions: Counter[str] = Counter()
    places: dict[Change, float] = {}
    for place in range(count):
        name, accounts = _pick(random, place)
        revisions[name] += 1
        delay = random.uniform(0, LATE_BY) if random.random() < LATE_SHARE else 0
        places[Change(name, revisions[name], accounts)] = place + delay
    return sorted(places, key=places.__getitem__)


def _pick(random: Random, place: int) -> tuple[str, tuple[str, ...]]:
    zones = [(name, (account,)) for name, account in ZONES.items()]
    if place < len(zones):
        return zones[place]
    if random.random() < ZONE_SHARE:
        return random.choice(zones)
    spread = 0 if random.random() < DELETE_SHARE else random.randint(1, len(ACCOUNTS))
    return random.choice(USERS), tuple(random.sample(ACCOUNTS, spread))
