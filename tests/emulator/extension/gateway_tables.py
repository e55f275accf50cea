"""A gateway's route tables, which only its owner sees: associations, propagations and routes."""

from collections.abc import Iterator

from emulator.extension import attachments, ec2, peering
from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.gateways import own_gateway, owns
from emulator.extension.world import Attachment, Gateway, Peering, Table, VpcAttachment

RESOURCE_FILTERS = {
    "transit-gateway-attachment-id": "TransitGatewayAttachmentId",
    "resource-id": "ResourceId",
    "resource-type": "ResourceType",
}


@action("ec2")
def create_transit_gateway_route_table(caller: Caller, request: Fields) -> Fields:
    table = Table(ec2.new_id("tgw-rtb"), own_gateway(caller, request["TransitGatewayId"]))
    caller.world.tables[table.id] = table
    ec2.tag_new(caller, table.id, request)
    return {"TransitGatewayRouteTable": _describe_table(caller, table)}


@action("ec2")
def describe_transit_gateway_route_tables(caller: Caller, request: Fields) -> Fields:
    tables = _own_tables(caller, request.get("TransitGatewayRouteTableIds"))
    names = {
        "transit-gateway-id": "TransitGatewayId",
        "transit-gateway-route-table-id": "TransitGatewayRouteTableId",
        "state": "State",
    }
    described = (_describe_table(caller, table) for table in tables)
    return {"TransitGatewayRouteTables": ec2.filtered(described, request, names)}


# Associations


@action("ec2")
def associate_transit_gateway_route_table(caller: Caller, request: Fields) -> Fields:
    table, attachment = _table_and_attachment(caller, request)
    if _associated_table(caller, attachment):
        message = f"{attachment.id} is already associated to a route table."
        raise Refused("Resource.AlreadyAssociated", message)
    table.associated.append(attachment)
    return {"Association": _link(caller, table, attachment, "associated")}


@action("ec2")
def disassociate_transit_gateway_route_table(caller: Caller, request: Fields) -> Fields:
    table, attachment = _table_and_attachment(caller, request)
    if attachment not in table.associated:
        raise Refused("InvalidAssociation.NotFound", f"{attachment.id} is not in {table.id}.")
    table.associated.remove(attachment)
    return {"Association": _link(caller, table, attachment, "disassociated")}


@action("ec2")
def get_transit_gateway_route_table_associations(caller: Caller, request: Fields) -> Fields:
    table = _table(caller, request)
    links = (_link(caller, table, attachment, "associated") for attachment in table.associated)
    return {"Associations": ec2.filtered(links, request, RESOURCE_FILTERS)}


@action("ec2")
def describe_transit_gateway_attachments(caller: Caller, request: Fields) -> Fields:
    found = _attachments(caller, request.get("TransitGatewayAttachmentIds"))
    names = attachments.FILTERS | RESOURCE_FILTERS | {"resource-owner-id": "ResourceOwnerId"}
    described = (_describe_attachment(caller, attachment) for attachment in found)
    return {"TransitGatewayAttachments": ec2.filtered(described, request, names)}


# Propagations


@action("ec2")
def enable_transit_gateway_route_table_propagation(caller: Caller, request: Fields) -> Fields:
    table, attachment = _table_and_attachment(caller, request)
    if isinstance(attachment, Peering):
        raise Refused("InvalidParameterValue", "A peering attachment takes only static routes.")
    if attachment in table.propagating:
        message = f"{attachment.id} already propagates to {table.id}."
        raise Refused("TransitGatewayRouteTablePropagation.Duplicate", message)
    table.propagating.append(attachment)
    return {"Propagation": _link(caller, table, attachment, "enabled")}


@action("ec2")
def disable_transit_gateway_route_table_propagation(caller: Caller, request: Fields) -> Fields:
    table, attachment = _table_and_attachment(caller, request)
    if isinstance(attachment, Peering) or attachment not in table.propagating:
        message = f"{attachment.id} does not propagate to {table.id}."
        raise Refused("TransitGatewayRouteTablePropagation.NotFound", message)
    table.propagating.remove(attachment)
    return {"Propagation": _link(caller, table, attachment, "disabled")}


@action("ec2")
def get_transit_gateway_route_table_propagations(caller: Caller, request: Fields) -> Fields:
    table = _table(caller, request)
    links = (_link(caller, table, attachment, "enabled") for attachment in table.propagating)
    return {"TransitGatewayRouteTablePropagations": ec2.filtered(links, request, RESOURCE_FILTERS)}


@action("ec2")
def get_transit_gateway_attachment_propagations(caller: Caller, request: Fields) -> Fields:
    [attachment] = _attachments(caller, [request["TransitGatewayAttachmentId"]])
    tables = [table for table in _own_tables(caller) if attachment in table.propagating]
    links = (_link(caller, table, attachment, "enabled") for table in tables)
    names = {"transit-gateway-route-table-id": "TransitGatewayRouteTableId"}
    return {"TransitGatewayAttachmentPropagations": ec2.filtered(links, request, names)}


# Routes


@action("ec2")
def create_transit_gateway_route(caller: Caller, request: Fields) -> Fields:
    table, destination = _table(caller, request), request["DestinationCidrBlock"]
    target = None if request.get("Blackhole") else _table_and_attachment(caller, request)[1]
    if destination in table.static_routes:
        raise Refused("RouteAlreadyExists", f"Route {destination} already exists in {table.id}.")
    table.static_routes[destination] = target
    return {"Route": _route(caller, destination, target, "static")}


@action("ec2")
def delete_transit_gateway_route(caller: Caller, request: Fields) -> Fields:
    table, destination = _table(caller, request), request["DestinationCidrBlock"]
    if destination not in table.static_routes:
        raise Refused("InvalidRoute.NotFound", f"{table.id} has no route to {destination}.")
    route = _route(caller, destination, table.static_routes.pop(destination), "static")
    return {"Route": route | {"State": "deleted"}}


@action("ec2")
def search_transit_gateway_routes(caller: Caller, request: Fields) -> Fields:
    if not request.get("Filters"):
        raise Refused("MissingParameter", "The request must contain the parameter Filters")
    names = {"route-search.exact-match": "DestinationCidrBlock", "type": "Type", "state": "State"}
    routes = ec2.filtered(_routes(caller, _table(caller, request)), request, names)
    return {"Routes": routes, "AdditionalRoutesAvailable": False}


def _routes(caller: Caller, table: Table) -> Iterator[Fields]:
    """A static route hides a propagated one to the same destination."""
    for destination, target in table.static_routes.items():
        yield _route(caller, destination, target, "static")
    for attachment in table.propagating:
        if attachment.cidr not in table.static_routes:
            yield _route(caller, attachment.cidr, attachment, "propagated")


def _route(caller: Caller, destination: str, target: Attachment | None, type: str) -> Fields:
    route = {"DestinationCidrBlock": destination, "Type": type}
    if target is None or target.state != "available":
        return route | {"State": "blackhole"}
    return route | {"State": "active", "TransitGatewayAttachments": [_resource(caller, target)]}


# Finding and describing


def _own_tables(caller: Caller, ids: list[str] | None = None) -> list[Table]:
    own = {t.id: t for t in caller.world.tables.values() if owns(caller, t.gateway)}
    return ec2.pick(own, ids, "InvalidRouteTableID.NotFound")


def _table(caller: Caller, request: Fields) -> Table:
    return _own_tables(caller, [request["TransitGatewayRouteTableId"]])[0]


def _attachments(caller: Caller, ids: list[str] | None) -> list[Attachment]:
    known: dict[str, Attachment] = {**attachments.visible_to(caller), **peering.visible_to(caller)}
    return ec2.pick(known, ids, attachments.NOT_FOUND)


def _table_and_attachment(caller: Caller, request: Fields) -> tuple[Table, Attachment]:
    table = _table(caller, request)
    [attachment] = _attachments(caller, [request["TransitGatewayAttachmentId"]])
    if _gateway(caller, attachment) is not table.gateway:
        raise Refused("InvalidParameterValue", f"{attachment.id} is not of {table.gateway.id}.")
    attachments.require_state(attachment, "available")
    return table, attachment


def _gateway(caller: Caller, attachment: Attachment) -> Gateway:
    if isinstance(attachment, VpcAttachment):
        return attachment.gateway
    return peering.ends(caller, attachment)[0]


def _associated_table(caller: Caller, attachment: Attachment) -> Table | None:
    tables = caller.world.tables_of(_gateway(caller, attachment))
    return next((table for table in tables if attachment in table.associated), None)


def _resource(caller: Caller, attachment: Attachment) -> Fields:
    if isinstance(attachment, VpcAttachment):
        type, resource, owner = "vpc", attachment.vpc, attachment.vpc_owner
    else:
        _, peer = peering.ends(caller, attachment)
        type, resource, owner = "peering", peer.id, peer.owner
    return {
        "TransitGatewayAttachmentId": attachment.id,
        "ResourceType": type,
        "ResourceId": resource,
        "ResourceOwnerId": owner,
    }


def _link(caller: Caller, table: Table, attachment: Attachment, state: str) -> Fields:
    return _resource(caller, attachment) | {"TransitGatewayRouteTableId": table.id, "State": state}


def _describe_attachment(caller: Caller, attachment: Attachment) -> Fields:
    gateway, table = _gateway(caller, attachment), _associated_table(caller, attachment)
    return _resource(caller, attachment) | {
        "TransitGatewayId": gateway.id,
        "TransitGatewayOwnerId": gateway.owner,
        "State": attachment.state,
        "Association": table and _link(caller, table, attachment, "associated"),
        "Tags": ec2.tags_of(caller, attachment.id),
    }


def _describe_table(caller: Caller, table: Table) -> Fields:
    options = table.gateway.options
    return {
        "TransitGatewayRouteTableId": table.id,
        "TransitGatewayId": table.gateway.id,
        "State": "available",
        "DefaultAssociationRouteTable": options.get("AssociationDefaultRouteTableId") == table.id,
        "DefaultPropagationRouteTable": options.get("PropagationDefaultRouteTableId") == table.id,
        "Tags": ec2.tags_of(caller, table.id),
    }
