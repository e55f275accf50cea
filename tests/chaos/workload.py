"""The events: users change, move and go, zones change, and modules and a cluster grow."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from harness.modules import cluster, module
from harness.process import Json
from harness.resources import delete_event, put_event, record, user, zone

ACCOUNTS = ("prod", "staging", "dev")
USERS = tuple(f"user-{number}" for number in range(24))
ZONES = {"example.org": "prod", "example.net": "staging"}
MODULES = {f"network-{n}": account for n, account in enumerate(ACCOUNTS * 2)}
CLUSTERS = {"edge": "dev"}
PAUSED_ACCOUNT = "lab"
"""It gets events only while it is paused."""
MODULE_CODE = """
variable "name" {}
variable "revision" {}
resource "aws_vpc" "it" {
  count      = var.revision
  cidr_block = "10.0.0.0/16"
  tags       = { Name = "${var.name}-${count.index}" }
}
data "aws_availability_zones" "read_last" { depends_on = [aws_vpc.it] }
"""
"""Nothing in AWS stops a second VPC with the same arguments."""

MODULE_SHARE = 0.03
CLUSTER_SHARE = 0.004
ZONE_SHARE = 0.2
DELETE_SHARE = 0.15
LATE_SHARE = 0.1
LATE_BY = 60
"""At most this many events, which is enough for a later revision of the same user to overtake."""


@dataclass(frozen=True)
class Change:
    """One version of a resource. The cloud shows its revision: as a tag, a record or a count."""

    name: str
    revision: int
    accounts: tuple[str, ...]
    """Where the resource is to be. Nowhere is a delete."""

    @property
    def id(self) -> str:
        return f"{self.name}@{self.revision}"

    def event(self, subnets: Sequence[str] = ()) -> Json:
        """A cluster's machines go into `subnets`."""
        if not self.accounts:
            event = delete_event("iam_user", self.name, revision=self.revision)
        elif self.name in ZONES:
            mark = record("revision", "TXT", str(self.revision))
            # Each revision has a name of its own, and changes the type of another.
            own = record(f"r{self.revision}", "A", "192.0.2.1")
            www = record("www", *[("A", "192.0.2.1"), ("CNAME", "example.net.")][self.revision % 2])
            document = zone(self.name, mark, own, www, account=self.accounts[0])
            event = put_event(document | {"revision": self.revision})
        elif self.name in MODULES:
            variables = {"name": self.name, "revision": self.revision}
            document = module(self.name, MODULE_CODE, self.accounts[0], variables=variables)
            event = put_event(document | {"revision": self.revision})
        elif self.name in CLUSTERS:
            machines = {
                "image": "ami-03cf127a",
                "nodes": {"count": self.revision},
                "subnets": subnets,
            }
            document = cluster(self.name, self.accounts[0], cloud="aws", **machines)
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
    firsts = [(name, (account,)) for name, account in (ZONES | CLUSTERS).items()]
    if place < len(firsts):
        return firsts[place]
    for homes, share in ((ZONES, ZONE_SHARE), (MODULES, MODULE_SHARE), (CLUSTERS, CLUSTER_SHARE)):
        if random.random() < share:
            name = random.choice(list(homes))
            return name, (homes[name],)
    spread = 0 if random.random() < DELETE_SHARE else random.randint(1, len(ACCOUNTS))
    return random.choice(USERS), tuple(random.sample(ACCOUNTS, spread))
