"""All that was observed from outside tfleet. Times are seconds since the epoch."""

from collections import defaultdict
from dataclasses import dataclass, field

from chaos.workload import Change
from emulator.calls import Call
from harness.client import PROVISIONAL


@dataclass(frozen=True)
class Result:
    """An event touches one stack an account, so the account names the stack."""

    id: str
    account: str
    status: str
    received: float
    message: str = ""
    reason: str = ""

    @property
    def final(self) -> bool:
        return self.status not in PROVISIONAL

    @property
    def converged(self) -> bool:
        return self.status in ("applied", "unchanged")


@dataclass
class Exchange:
    """An event, and every reply to it or to a repeat of it."""

    change: Change
    sent: float
    """When it was first sent."""
    accepted: list[set[str]] = field(default_factory=list)
    """The accounts that each acceptance named. They differ only if Redis lost data."""
    results: list[Result] = field(default_factory=list)

    @property
    def answered(self) -> bool:
        heard = {result.account for result in self.results if result.final}
        return any(accounts <= heard for accounts in self.accepted)


@dataclass(frozen=True)
class Found:
    """A resource, in the cloud or in a state."""

    account: str
    name: str
    revision: int | None


@dataclass(frozen=True)
class Made:
    """A module's VPC or a cluster's machine. AWS allows any number with one name."""

    account: str
    name: str
    id: str


@dataclass
class History:
    exchanges: dict[str, Exchange] = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)
    """For each time that Redis lost data, a moment just after."""
    incidents: list[str] = field(default_factory=list)
    """Failures that the harness saw directly, such as a service that exited by itself."""
    writes: list[Call] = field(default_factory=list)
    """The calls that changed the cloud or the bucket, in order."""
    account_names: dict[str, str] = field(default_factory=dict)
    cloud: list[Found] = field(default_factory=list)
    states: list[Found] = field(default_factory=list)
    made_in_cloud: list[Made] = field(default_factory=list)
    made_in_states: list[Made] = field(default_factory=list)
    resumed: dict[str, float] = field(default_factory=dict)
    """For each user that was sent during a pause, a moment just before the pause was ended."""

    def by_resource(self) -> defaultdict[str, list[Exchange]]:
        """Each resource's events, lowest revision first."""
        grouped = defaultdict(list)
        for exchange in sorted(self.exchanges.values(), key=lambda e: e.change.revision):
            grouped[exchange.change.name].append(exchange)
        return grouped

    def lost_data(self, after: float, before: float = float("inf")) -> bool:
        return any(after <= loss <= before for loss in self.losses)
