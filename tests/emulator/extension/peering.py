"""Peered gateways. One attachment, with one id, belongs to the gateways at both ends."""

from emulator.extension import ec2
from emulator.extension.attachments import FILTERS, NOT_FOUND, require_state
from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.gateways import own_gateway, owns
from emulator.extension.world import Gateway, Peering


@action("ec2")
def create_transit_gateway_peering_attachment(caller: Caller, request: Fields) -> Fields:
    peer = Caller(caller.world, request["PeerAccountId"], request["PeerRegion"])
    peering = Peering(
        ec2.new_id("tgw-attach"),
        requester=own_gateway(caller, request["TransitGatewayId"]),
        accepter=own_gateway(peer, request["PeerTransitGatewayId"]),
    )
    caller.world.peerings[peering.id] = peering
    ec2.tag_new(caller, peering.id, request)
    return {"TransitGatewayPeeringAttachment": _describe(caller, peering)}


@action("ec2")
def accept_transit_gateway_peering_attachment(caller: Caller, request: Fields) -> Fields:
    [peering] = ec2.pick(visible_to(caller), [request["TransitGatewayAttachmentId"]], NOT_FOUND)
    if not owns(caller, peering.accepter):
        raise Refused("InvalidParameterValue", f"Cannot accept {peering.id} as its requester.")
    require_state(peering, "pendingAcceptance")
    peering.state = "available"
    for gateway in (peering.requester, peering.accepter):
        if table := gateway.options.get("AssociationDefaultRouteTableId"):
            caller.world.tables[table].associated.append(peering)
    return {"TransitGatewayPeeringAttachment": _describe(caller, peering)}


@action("ec2")
def describe_transit_gateway_peering_attachments(caller: Caller, request: Fields) -> Fields:
    found = ec2.pick(visible_to(caller), request.get("TransitGatewayAttachmentIds"), NOT_FOUND)
    described = (_describe(caller, peering) for peering in found)
    return {"TransitGatewayPeeringAttachments": ec2.filtered(described, request, FILTERS)}


def visible_to(caller: Caller) -> dict[str, Peering]:
    return {
        peering.id: peering
        for peering in caller.world.peerings.values()
        if owns(caller, peering.requester) or owns(caller, peering.accepter)
    }


def ends(caller: Caller, peering: Peering) -> tuple[Gateway, Gateway]:
    """The caller's gateway, then its peer."""
    if owns(caller, peering.requester):
        return peering.requester, peering.accepter
    return peering.accepter, peering.requester


def _describe(caller: Caller, peering: Peering) -> Fields:
    def end(gateway: Gateway) -> Fields:
        return {"TransitGatewayId": gateway.id, "OwnerId": gateway.owner, "Region": gateway.region}

    return {
        "TransitGatewayAttachmentId": peering.id,
        "TransitGatewayId": ends(caller, peering)[0].id,  # Only the filter sees this.
        "RequesterTgwInfo": end(peering.requester),
        "AccepterTgwInfo": end(peering.accepter),
        "State": peering.state,
        "Tags": ec2.tags_of(caller, peering.id),
    }
