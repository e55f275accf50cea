"""Gateways, VPCs and private zones as somebody made them by hand, and what is in them now."""

import uuid
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Self

from harness.account import Account
from harness.process import Json


@dataclass(frozen=True)
class Vpc:
    account: Account
    id: str
    cidr: str

    @classmethod
    def create(cls, account: Account, cidr: str, zones: str = "ab") -> Self:
        """It has one route table, and a subnet for each letter of `zones`."""
        vpc = cls(account, account.ec2.create_vpc(CidrBlock=cidr)["Vpc"]["VpcId"], cidr)
        for zone in zones:
            vpc.add_subnet(zone)
        return vpc

    def add_subnet(self, zone: str) -> str:
        block = list(ip_network(self.cidr).subnets(new_prefix=24))[len(self.subnets())]
        made = self.account.ec2.create_subnet(
            VpcId=self.id, CidrBlock=str(block), AvailabilityZone=self.account.region + zone
        )
        return str(made["Subnet"]["SubnetId"])

    def add_table(self) -> str:
        return str(self.account.ec2.create_route_table(VpcId=self.id)["RouteTable"]["RouteTableId"])

    def add_group(self, name: str) -> str:
        ec2 = self.account.ec2
        made = ec2.create_security_group(VpcId=self.id, GroupName=name, Description=name)
        return str(made["GroupId"])

    def add_private_zone(self, name: str) -> str:
        made = self.account.route53.create_hosted_zone(
            Name=name,
            CallerReference=uuid.uuid4().hex,
            HostedZoneConfig={"PrivateZone": True},
            VPC=self.for_route53,
        )
        return str(made["HostedZone"]["Id"]).removeprefix("/hostedzone/")

    def attach(self, gateway: "Gateway") -> str:
        made = self.account.ec2.create_transit_gateway_vpc_attachment(
            TransitGatewayId=gateway.id, VpcId=self.id, SubnetIds=list(self.subnets())
        )
        return str(made["TransitGatewayVpcAttachment"]["TransitGatewayAttachmentId"])

    @property
    def for_route53(self) -> Json:
        return {"VPCId": self.id, "VPCRegion": self.account.region}

    def subnets(self) -> dict[str, str]:
        """The letter of each subnet's zone, under its id."""
        subnets = self.account.ec2.describe_subnets(Filters=self._only)["Subnets"]
        return {subnet["SubnetId"]: subnet["AvailabilityZone"][-1] for subnet in subnets}

    def attachments(self) -> dict[str, Json]:
        """As the VPC's account sees them, under their gateways' ids."""
        return {found["TransitGatewayId"]: found for found in _live(self.account, self._only)}

    def routes(self) -> dict[str, dict[str, str]]:
        """For each table, the gateway of each destination that goes to one."""
        tables = self.account.ec2.describe_route_tables(Filters=self._only)["RouteTables"]
        return {
            table["RouteTableId"]: {
                route.get("DestinationCidrBlock") or route["DestinationIpv6CidrBlock"]: gateway
                for route in table["Routes"]
                if (gateway := route.get("TransitGatewayId"))
            }
            for table in tables
        }

    def ingress(self, group: str = "default") -> set[tuple[str, str, int]]:
        """The source, protocol and port of each rule that admits addresses. -1 is all."""
        ec2, named = self.account.ec2, self._only + where("group-name", group)
        [found] = ec2.describe_security_groups(Filters=named)["SecurityGroups"]
        rules = ec2.describe_security_group_rules(Filters=where("group-id", found["GroupId"]))
        return {
            (source, rule["IpProtocol"], rule["FromPort"])
            for rule in rules["SecurityGroupRules"]
            if (source := rule.get("CidrIpv4") or rule.get("CidrIpv6")) and not rule["IsEgress"]
        }

    def private_zones(self) -> set[str]:
        found = self.account.route53.list_hosted_zones_by_vpc(**self.for_route53)
        return {zone["HostedZoneId"] for zone in found["HostedZoneSummaries"]}

    @property
    def _only(self) -> list[Json]:
        return where("vpc-id", self.id)


@dataclass(frozen=True)
class Gateway:
    account: Account
    id: str
    arn: str
    default_table: str | None

    @classmethod
    def create(cls, account: Account, tags: dict[str, str] | None = None, **options: str) -> Self:
        pairs = [{"Key": key, "Value": value} for key, value in (tags or {}).items()]
        tagging = [{"ResourceType": "transit-gateway", "Tags": pairs}] if pairs else []
        made = account.ec2.create_transit_gateway(Options=options, TagSpecifications=tagging)
        gateway = made["TransitGateway"]
        table = gateway["Options"].get("AssociationDefaultRouteTableId")
        return cls(account, gateway["TransitGatewayId"], gateway["TransitGatewayArn"], table)

    def add_table(self) -> str:
        made = self.account.ec2.create_transit_gateway_route_table(TransitGatewayId=self.id)
        return str(made["TransitGatewayRouteTable"]["TransitGatewayRouteTableId"])

    def peer_with(self, peer: "Gateway", accept: bool = True) -> str:
        made = self.account.ec2.create_transit_gateway_peering_attachment(
            TransitGatewayId=self.id,
            PeerTransitGatewayId=peer.id,
            PeerAccountId=peer.account.id,
            PeerRegion=peer.account.region,
        )
        peering = str(made["TransitGatewayPeeringAttachment"]["TransitGatewayAttachmentId"])
        if accept:
            ec2 = peer.account.ec2
            ec2.accept_transit_gateway_peering_attachment(TransitGatewayAttachmentId=peering)
        return peering

    def visible_to(self, account: Account) -> bool:
        only = where("transit-gateway-id", self.id)
        return bool(account.ec2.describe_transit_gateways(Filters=only)["TransitGateways"])

    def attachments(self) -> dict[str, Json]:
        """As the gateway's account sees them, under their VPCs' ids."""
        only = where("transit-gateway-id", self.id)
        return {found["VpcId"]: found for found in _live(self.account, only)}

    def tables_of(self, vpc: Vpc) -> tuple[str | None, set[str]]:
        """The table that the VPC's attachment is associated with, and those it propagates to."""
        ec2, attachment = self.account.ec2, self.attachments()[vpc.id]["TransitGatewayAttachmentId"]
        found = ec2.describe_transit_gateway_attachments(TransitGatewayAttachmentIds=[attachment])
        association = found["TransitGatewayAttachments"][0].get("Association", {})
        propagations = ec2.get_transit_gateway_attachment_propagations(
            TransitGatewayAttachmentId=attachment
        )["TransitGatewayAttachmentPropagations"]
        table = "TransitGatewayRouteTableId"
        return association.get(table), {propagation[table] for propagation in propagations}

    def static_routes(self) -> dict[str, str]:
        """The attachment of each destination, in the default table."""
        routes = self.account.ec2.search_transit_gateway_routes(
            TransitGatewayRouteTableId=self.default_table, Filters=where("type", "static")
        )["Routes"]
        return {
            route["DestinationCidrBlock"]: attachment["TransitGatewayAttachmentId"]
            for route in routes
            for attachment in route["TransitGatewayAttachments"]
        }


def shares(account: Account) -> dict[str, Json]:
    """The account's active shares, by name."""
    found = account.ram.get_resource_shares(resourceOwner="SELF", resourceShareStatus="ACTIVE")
    by_name = {share["name"]: share for share in found["resourceShares"]}
    assert len(by_name) == len(found["resourceShares"]), f"two shares have one name: {found}"
    return by_name


def invitations(account: Account) -> list[Json]:
    return list(account.ram.get_resource_share_invitations()["resourceShareInvitations"])


def tags(described: Json) -> dict[str, str]:
    """Of one of EC2's objects, or RAM's."""
    ec2 = {tag["Key"]: tag["Value"] for tag in described.get("Tags", [])}
    return ec2 | {tag["key"]: tag["value"] for tag in described.get("tags", [])}


def where(name: str, value: str) -> list[Json]:
    return [{"Name": name, "Values": [value]}]


def _live(account: Account, filters: list[Json]) -> list[Json]:
    found = account.ec2.describe_transit_gateway_vpc_attachments(Filters=filters)
    return [a for a in found["TransitGatewayVpcAttachments"] if a["State"] != "deleted"]
