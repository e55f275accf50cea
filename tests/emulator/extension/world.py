"""What spans accounts, and so has no place in moto, which keeps each account apart."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from emulator.extension.route53_account import Route53Account


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


@dataclass(eq=False)
class Gateway:
    id: str
    arn: str
    owner: str
    region: str
    options: dict[str, Any]


@dataclass(eq=False)
class VpcAttachment:
    id: str
    gateway: Gateway
    vpc: str
    vpc_owner: str
    cidr: str
    subnets: list[str]
    options: dict[str, str]
    state: str = "pendingAcceptance"
    created: datetime = field(default_factory=now)


@dataclass(eq=False)
class Peering:
    id: str
    requester: Gateway
    accepter: Gateway
    state: str = "pendingAcceptance"


type Attachment = VpcAttachment | Peering


@dataclass(eq=False)
class Table:
    """A gateway's route table."""

    id: str
    gateway: Gateway
    associated: list[Attachment] = field(default_factory=list)
    propagating: list[VpcAttachment] = field(default_factory=list)
    static_routes: dict[str, Attachment | None] = field(default_factory=dict)
    """By destination. None is a black hole."""


@dataclass(eq=False)
class Share:
    arn: str
    name: str
    owner: str
    region: str
    allows_external: bool
    tags: dict[str, str]
    status: str = "ACTIVE"
    principals: dict[str, str] = field(default_factory=dict)
    """The status of each account's association."""
    resources: dict[str, str] = field(default_factory=dict)
    """The status of each ARN's association."""


@dataclass(eq=False)
class Invitation:
    arn: str
    share: Share
    receiver: str
    status: str = "PENDING"
    sent: datetime = field(default_factory=now)


@dataclass
class Bucket:
    region: str
    encryption: list[str | None]
    """The algorithm and the key that each write has to name."""


@dataclass
class CredentialReport:
    content: bytes
    made: datetime = field(default_factory=now)


@dataclass
class World:
    gateways: dict[str, Gateway] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)
    vpc_attachments: dict[str, VpcAttachment] = field(default_factory=dict)
    peerings: dict[str, Peering] = field(default_factory=dict)
    shares: dict[str, Share] = field(default_factory=dict)
    invitations: dict[str, Invitation] = field(default_factory=dict)
    authorizations: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    """The VPCs that other accounts may associate with each hosted zone."""
    route53: dict[str, Route53Account] = field(default_factory=lambda: defaultdict(Route53Account))
    organizations: list[set[str]] = field(default_factory=list)
    lagging: set[str] = field(default_factory=set)
    """Accounts that news of shares has yet to reach. RAM is only eventually consistent."""

    closed: set[str] = field(default_factory=set)
    """Accounts whose organization forbids shares that allow outside accounts."""
    short_pages: set[str] = field(default_factory=set)
    """Accounts in which IAM ends each page after one item, as it may."""
    reports: dict[str, CredentialReport] = field(default_factory=dict)
    external_ids: dict[str, str] = field(default_factory=dict)
    session_seconds: dict[str, int] = field(default_factory=dict)
    buckets: dict[str, Bucket] = field(default_factory=dict)
    """Only those that have a region or a policy of their own."""

    def in_one_organization(self, *accounts: str) -> bool:
        return any(members.issuperset(accounts) for members in self.organizations)

    def visible(self, gateway: Gateway, account: str) -> bool:
        return account == gateway.owner or (
            account not in self.lagging
            and any(
                share.principals.get(account) == share.resources.get(gateway.arn) == "ASSOCIATED"
                for share in self.shares.values()
            )
        )

    def tables_of(self, gateway: Gateway) -> list[Table]:
        return [table for table in self.tables.values() if table.gateway is gateway]

    def attachment_of(self, gateway: Gateway, vpc: str) -> VpcAttachment | None:
        """The one that counts. Deleted ones stay in listings."""
        live = (a for a in self.vpc_attachments.values() if a.state != "deleted")
        return next((a for a in live if a.gateway is gateway and a.vpc == vpc), None)
