"""Transit gateways, which another account sees only while a share that it is in covers them."""

from emulator.extension import ec2
from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.world import Gateway, Table

NOT_FOUND = "InvalidTransitGatewayID.NotFound"
DEFAULT_OPTIONS = {
    "AmazonSideAsn": 64512,
    "AutoAcceptSharedAttachments": "disable",
    "DefaultRouteTableAssociation": "enable",
    "DefaultRouteTablePropagation": "enable",
    "DnsSupport": "enable",
}


@action("ec2")
def create_transit_gateway(caller: Caller, request: Fields) -> Fields:
    gateway_id = ec2.new_id("tgw")
    arn = caller.arn("ec2", f"transit-gateway/{gateway_id}")
    options = DEFAULT_OPTIONS | request.get("Options", {})
    gateway = Gateway(gateway_id, arn, caller.account, caller.region, options)
    caller.world.gateways[gateway.id] = gateway
    ec2.tag_new(caller, gateway.id, request)

    # One table serves both purposes, and is made only if either is wanted.
    table = Table(ec2.new_id("tgw-rtb"), gateway)
    for purpose in ("Association", "Propagation"):
        if options[f"DefaultRouteTable{purpose}"] == "enable":
            options[f"{purpose}DefaultRouteTableId"] = table.id
            caller.world.tables[table.id] = table
    return {"TransitGateway": _describe(caller, gateway)}


@action("ec2")
def delete_transit_gateway(caller: Caller, request: Fields) -> Fields:
    gateway = own_gateway(caller, request["TransitGatewayId"])
    attached = (it for it in caller.world.vpc_attachments.values() if it.gateway is gateway)
    if any(it.state != "deleted" for it in attached):
        raise Refused("IncorrectState", f"{gateway.id} has non-deleted attachments.")
    del caller.world.gateways[gateway.id]
    return {"TransitGateway": _describe(caller, gateway)}


@action("ec2")
def describe_transit_gateways(caller: Caller, request: Fields) -> Fields:
    gateways = ec2.pick(_visible(caller), request.get("TransitGatewayIds"), NOT_FOUND)
    names = {"transit-gateway-id": "TransitGatewayId", "owner-id": "OwnerId", "state": "State"}
    described = (_describe(caller, gateway) for gateway in gateways)
    return {"TransitGateways": ec2.filtered(described, request, names)}


def visible_gateway(caller: Caller, gateway_id: str) -> Gateway:
    return ec2.pick(_visible(caller), [gateway_id], NOT_FOUND)[0]


def own_gateway(caller: Caller, gateway_id: str) -> Gateway:
    own = {g.id: g for g in caller.world.gateways.values() if owns(caller, g)}
    return ec2.pick(own, [gateway_id], NOT_FOUND)[0]


def owns(caller: Caller, gateway: Gateway) -> bool:
    return (gateway.owner, gateway.region) == (caller.account, caller.region)


def _visible(caller: Caller) -> dict[str, Gateway]:
    return {
        gateway.id: gateway
        for gateway in caller.world.gateways.values()
        if gateway.region == caller.region and caller.world.visible(gateway, caller.account)
    }


def _describe(caller: Caller, gateway: Gateway) -> Fields:
    return {
        "TransitGatewayId": gateway.id,
        "TransitGatewayArn": gateway.arn,
        "OwnerId": gateway.owner,
        "State": "available",
        "Options": gateway.options,
        "Tags": ec2.tags_of(caller, gateway.id),
    }
