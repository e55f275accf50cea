"""A VPC's routes to a gateway, which need an available attachment. moto makes all other routes."""

from ipaddress import ip_network
from types import SimpleNamespace
from typing import Any

from moto.ec2.models.route_tables import Route

from emulator.extension import gateways
from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.world import Gateway


@action("ec2")
def create_route(caller: Caller, request: Fields) -> Fields | None:
    if "TransitGatewayId" not in request:
        return None
    table, gateway = _table_and_gateway(caller, request)
    ipv4, ipv6 = _destination(request)
    local = ip_network(caller.moto("ec2").get_vpc(table.vpc_id).cidr_block)
    if ipv4 and local.overlaps(wanted := ip_network(ipv4)) and wanted.prefixlen >= local.prefixlen:
        raise Refused("InvalidParameterValue", f"{ipv4} is within the VPC's own {local}.")
    if (ipv4, ipv6) in {
        (route.destination_cidr_block, route.destination_ipv6_cidr_block)
        for route in table._routes.values()
    }:
        message = f"The route identified by {ipv4 or ipv6} already exists."
        raise Refused("RouteAlreadyExists", message)
    caller.moto("ec2").create_route(table.id, ipv4, ipv6).transit_gateway = gateway
    return {"Return": True}


@action("ec2")
def replace_route(caller: Caller, request: Fields) -> Fields | None:
    if "TransitGatewayId" not in request:
        return None
    table, gateway = _table_and_gateway(caller, request)
    caller.moto("ec2").replace_route(table.id, *_destination(request)).transit_gateway = gateway
    return {}


def propagate(caller: Caller, table_id: str, destination: str) -> None:
    """What a VPN gateway does. A static route to the same destination may stand beside this one."""
    table = caller.moto("ec2").get_route_table(table_id)
    route = Route(table, destination, None, gateway=SimpleNamespace(id="vgw-0123456789abcdef0"))
    route.is_propagated = True
    table.propagated = [*getattr(table, "propagated", []), route]


def _destination(request: Fields) -> tuple[str | None, str | None]:
    return request.get("DestinationCidrBlock"), request.get("DestinationIpv6CidrBlock")


def _table_and_gateway(caller: Caller, request: Fields) -> tuple[Any, Gateway]:
    table = caller.moto("ec2").get_route_table(request["RouteTableId"])
    if any("GatewayId" in it for it in table.associations):
        message = "A table that is associated with a gateway cannot route to a transit gateway."
        raise Refused("InvalidParameterValue", message)
    gateway = caller.world.gateways.get(request["TransitGatewayId"])
    attachment = gateway and caller.world.attachment_of(gateway, table.vpc_id)
    if not attachment or attachment.state != "available":
        message = f"The transitGateway ID '{request['TransitGatewayId']}' does not exist."
        raise Refused(gateways.NOT_FOUND, message)
    return table, attachment.gateway
