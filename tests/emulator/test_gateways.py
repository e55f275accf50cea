"""Across accounts, the emulator refuses what AWS refuses."""

import pytest

from emulator.refusals import refused
from harness.account import Account
from harness.network import Gateway, Vpc, invitations, shares, tags, where

NO_GATEWAY = "InvalidTransitGatewayID.NotFound"
NO_ATTACHMENT = "InvalidTransitGatewayAttachmentID.NotFound"


@pytest.fixture
def gateway(sandbox):
    return Gateway.create(sandbox.prod, {"role": "hub"})


@pytest.fixture
def vpc(sandbox):
    return Vpc.create(sandbox.dev, "10.1.0.0/16")


def offer(gateway, account, **settings):
    made = gateway.account.ram.create_resource_share(
        name="hub", resourceArns=[gateway.arn], principals=[account.id], **settings
    )
    return made["resourceShare"]["resourceShareArn"]


def accept_invitation(account, invitation):
    arn = invitation["resourceShareInvitationArn"]
    account.ram.accept_resource_share_invitation(resourceShareInvitationArn=arn)


def share(gateway, account):
    arn = offer(gateway, account)
    accept_invitation(account, invitations(account)[-1])
    return arn


def accept(account, attachment):
    account.ec2.accept_transit_gateway_vpc_attachment(TransitGatewayAttachmentId=attachment)


def add_route(vpc, gateway, destination="10.0.0.0/8"):
    [table] = vpc.routes()
    vpc.account.ec2.create_route(
        RouteTableId=table, DestinationCidrBlock=destination, TransitGatewayId=gateway.id
    )


def test_a_gateway_is_invisible_until_it_is_shared_and_the_invitation_accepted(
    sandbox, gateway, vpc
):
    offer(gateway, sandbox.dev)
    [invitation] = invitations(sandbox.dev)
    with refused(NO_GATEWAY):
        sandbox.dev.ec2.describe_transit_gateways(TransitGatewayIds=[gateway.id])
    with refused(NO_GATEWAY):
        vpc.attach(gateway)
    for other in (sandbox.prod, sandbox.staging, sandbox.dev.at("us-east-1")):
        with refused("ResourceShareInvitationArnNotFoundException"):
            accept_invitation(other, invitation)

    accept_invitation(sandbox.dev, invitation)

    [seen] = sandbox.dev.ec2.describe_transit_gateways()["TransitGateways"]
    assert (seen["OwnerId"], tags(seen)) == (sandbox.prod.id, {})
    assert not gateway.visible_to(sandbox.staging)
    assert not gateway.visible_to(sandbox.dev.at("us-east-1"))
    with refused("ResourceShareInvitationAlreadyAcceptedException"):
        accept_invitation(sandbox.dev, invitation)
    assert sandbox.calls(sandbox.prod, service="ram")[0].action == "CreateResourceShare"


def test_a_gateway_is_invisible_again_once_no_share_covers_it(sandbox, gateway):
    ram, arns = sandbox.prod.ram, [share(gateway, sandbox.dev) for _ in range(3)]

    ram.disassociate_resource_share(resourceShareArn=arns[0], principals=[sandbox.dev.id])
    ram.disassociate_resource_share(resourceShareArn=arns[1], resourceArns=[gateway.arn])
    assert gateway.visible_to(sandbox.dev)
    with refused("UnknownResourceException"):
        sandbox.dev.ram.delete_resource_share(resourceShareArn=arns[2])
    ram.delete_resource_share(resourceShareArn=arns[2])

    assert not gateway.visible_to(sandbox.dev)
    listed = ram.get_resource_shares(resourceOwner="SELF", name="hub")["resourceShares"]
    assert [found["status"] for found in listed] == ["ACTIVE", "ACTIVE", "DELETED"]


def test_an_organization_needs_no_invitation_and_a_share_can_be_kept_inside_it(sandbox, gateway):
    sandbox.cloud.organize(sandbox.prod.id, sandbox.dev.id)

    with sandbox.cloud.lagging(sandbox.dev.id):
        offer(gateway, sandbox.dev, allowExternalPrincipals=False)
        assert not gateway.visible_to(sandbox.dev)

    assert (gateway.visible_to(sandbox.dev), invitations(sandbox.dev)) == (True, [])
    with refused("OperationNotPermittedException"):
        offer(gateway, sandbox.staging, allowExternalPrincipals=False)
    with refused("InvalidParameterException"):
        offer(gateway, sandbox.prod)
    with refused("MalformedArnException"):
        sandbox.dev.ram.create_resource_share(name="onward", resourceArns=[gateway.arn])


def test_an_attachment_is_pending_and_takes_no_route_until_the_owner_accepts(sandbox, gateway, vpc):
    share(gateway, sandbox.dev)
    attachment = vpc.attach(gateway)
    assert gateway.attachments()[vpc.id]["State"] == "pendingAcceptance"
    assert gateway.tables_of(vpc) == (None, set())
    with refused("OperationNotPermitted"):
        accept(sandbox.dev, attachment)
    with refused(NO_ATTACHMENT):
        accept(sandbox.staging, attachment)
    with refused(NO_GATEWAY):
        add_route(vpc, gateway)
    with refused("DuplicateTransitGatewayAttachment"):
        vpc.attach(gateway)

    accept(sandbox.prod, attachment)
    add_route(vpc, gateway)

    assert vpc.attachments()[gateway.id]["State"] == "available"
    assert gateway.tables_of(vpc) == (gateway.default_table, {gateway.default_table})
    assert list(vpc.routes().values()) == [{"10.0.0.0/8": gateway.id}]
    with refused("IncorrectState"):
        accept(sandbox.prod, attachment)
    with refused("RouteAlreadyExists"):
        add_route(vpc, gateway)
    with refused("InvalidParameterValue"):
        add_route(vpc, gateway, "10.1.2.0/24")


def test_a_gateway_can_accept_by_itself_and_each_side_has_its_own_tags(sandbox, vpc):
    gateway = Gateway.create(sandbox.prod, AutoAcceptSharedAttachments="enable")
    share(gateway, sandbox.dev)

    attachment = vpc.attach(gateway)
    sandbox.dev.ec2.create_tags(Resources=[attachment], Tags=[{"Key": "side", "Value": "vpc"}])

    sides = vpc.attachments()[gateway.id], gateway.attachments()[vpc.id]
    assert [side["State"] for side in sides] == ["available", "available"]
    assert [tags(side) for side in sides] == [{"side": "vpc"}, {}]


def test_a_deleted_attachment_is_still_listed_and_makes_room_for_another(sandbox, gateway):
    ec2, vpc = sandbox.prod.ec2, Vpc.create(sandbox.prod, "10.1.0.0/16")
    ec2.delete_transit_gateway_vpc_attachment(TransitGatewayAttachmentId=vpc.attach(gateway))
    with refused(NO_GATEWAY):
        add_route(vpc, gateway)

    vpc.attach(gateway)

    listed = ec2.describe_transit_gateway_vpc_attachments(Filters=where("vpc-id", vpc.id))
    assert [a["State"] for a in listed["TransitGatewayVpcAttachments"]] == ["deleted", "available"]
    with refused("InvalidParameterValue"):
        ec2.describe_transit_gateway_vpc_attachments(Filters=where("vpc", vpc.id))
    with refused("DuplicateSubnetsInSameZone"):
        Vpc.create(sandbox.prod, "10.2.0.0/16", zones="aa").attach(gateway)


def test_only_the_owner_links_an_available_attachment_to_one_table(sandbox, gateway, vpc):
    share(gateway, sandbox.dev)
    ec2, table, attachment = sandbox.prod.ec2, gateway.add_table(), vpc.attach(gateway)
    link = {"TransitGatewayRouteTableId": table, "TransitGatewayAttachmentId": attachment}
    default = link | {"TransitGatewayRouteTableId": gateway.default_table}
    with refused("IncorrectState"):
        ec2.enable_transit_gateway_route_table_propagation(**link)
    accept(sandbox.prod, attachment)
    with refused("InvalidRouteTableID.NotFound"):
        sandbox.dev.ec2.enable_transit_gateway_route_table_propagation(**link)
    with refused("Resource.AlreadyAssociated"):
        ec2.associate_transit_gateway_route_table(**link)
    with refused("TransitGatewayRouteTablePropagation.Duplicate"):
        ec2.enable_transit_gateway_route_table_propagation(**default)

    ec2.disassociate_transit_gateway_route_table(**default)
    ec2.associate_transit_gateway_route_table(**link)
    ec2.enable_transit_gateway_route_table_propagation(**link)

    assert gateway.tables_of(vpc) == (table, {table, gateway.default_table})


def test_a_peer_takes_a_static_route_once_the_peering_is_accepted(sandbox, gateway):
    peer = Gateway.create(sandbox.prod.at("us-east-1"))
    ec2, peering = peer.account.ec2, gateway.peer_with(peer, accept=False)
    route = {
        "TransitGatewayRouteTableId": peer.default_table,
        "TransitGatewayAttachmentId": peering,
        "DestinationCidrBlock": "10.1.0.0/16",
    }
    with refused("IncorrectState"):
        ec2.create_transit_gateway_route(**route)
    with refused("InvalidParameterValue"):
        sandbox.prod.ec2.accept_transit_gateway_peering_attachment(
            TransitGatewayAttachmentId=peering
        )

    ec2.accept_transit_gateway_peering_attachment(TransitGatewayAttachmentId=peering)
    ec2.create_transit_gateway_route(**route)

    assert (peer.static_routes(), gateway.static_routes()) == ({"10.1.0.0/16": peering}, {})
    with refused("RouteAlreadyExists"):
        ec2.create_transit_gateway_route(**route)
    with refused("InvalidRouteTableID.NotFound"):
        sandbox.prod.ec2.create_transit_gateway_route(**route)


def test_a_zone_joins_another_accounts_vpc_only_with_its_owners_authorization(sandbox, vpc):
    zone = Vpc.create(sandbox.prod, "10.0.0.0/16").add_private_zone("corp.internal")
    pair = {"HostedZoneId": zone, "VPC": vpc.for_route53}
    owner, guest = sandbox.prod.route53, sandbox.dev.route53
    with refused("NotAuthorizedException"):
        guest.associate_vpc_with_hosted_zone(**pair)
    with refused("NoSuchHostedZone"):
        guest.create_vpc_association_authorization(**pair)
    owner.create_vpc_association_authorization(**pair)
    with refused("InvalidVPCId"):
        owner.associate_vpc_with_hosted_zone(**pair)

    guest.associate_vpc_with_hosted_zone(**pair)

    assert vpc.private_zones() == {zone}
    assert vpc.for_route53 in owner.get_hosted_zone(Id=zone)["VPCs"]
    assert owner.list_vpc_association_authorizations(HostedZoneId=zone)["VPCs"] == [vpc.for_route53]
    with refused("ConflictingDomainExists"):
        guest.associate_vpc_with_hosted_zone(**pair)
    guest.disassociate_vpc_from_hosted_zone(**pair)
    with refused("VPCAssociationNotFound"):
        guest.disassociate_vpc_from_hosted_zone(**pair)


def test_govcloud_has_arns_of_its_own(sandbox):
    owner, guest = (Account(name, sandbox.cloud, region="us-gov-west-1") for name in "ab")
    gateway = Gateway.create(owner)

    share(gateway, guest)

    assert gateway.arn.startswith("arn:aws-us-gov:ec2:us-gov-west-1:")
    assert shares(owner)["hub"]["resourceShareArn"].startswith("arn:aws-us-gov:ram:")
    assert gateway.visible_to(guest)


def test_a_rule_refuses_in_the_services_own_protocol(sandbox):
    sandbox.rule("deny", sandbox.prod)

    with refused("UnauthorizedOperation"):
        sandbox.prod.ec2.describe_vpcs()
    with refused("AccessDeniedException"):
        invitations(sandbox.prod)
