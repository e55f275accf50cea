"""VPC attachments: made from the VPC's side, accepted by the gateway's owner, seen by both."""

from emulator.extension import ec2
from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.gateways import owns, visible_gateway
from emulator.extension.world import Attachment, VpcAttachment

NOT_FOUND = "InvalidTransitGatewayAttachmentID.NotFound"
DEFAULT_OPTIONS = {
    "ApplianceModeSupport": "disable",
    "DnsSupport": "enable",
    "Ipv6Support": "disable",
    "SecurityGroupReferencingSupport": "enable",
}
FILTERS = {
    "transit-gateway-attachment-id": "TransitGatewayAttachmentId",
    "transit-gateway-id": "TransitGatewayId",
    "state": "State",
}


@action("ec2")
def create_transit_gateway_vpc_attachment(caller: Caller, request: Fields) -> Fields:
    gateway = visible_gateway(caller, request["TransitGatewayId"])
    vpc = caller.moto("ec2").get_vpc(request["VpcId"])
    subnets = _checked_subnets(caller, vpc.id, request.get("SubnetIds", []))
    if caller.world.attachment_of(gateway, vpc.id):
        message = f"{gateway.id} has non-deleted Transit Gateway Attachments with same VPC ID."
        raise Refused("DuplicateTransitGatewayAttachment", message)
    options = DEFAULT_OPTIONS | request.get("Options", {})
    attachment = VpcAttachment(
        ec2.new_id("tgw-attach"), gateway, vpc.id, caller.account, vpc.cidr_block, subnets, options
    )
    caller.world.vpc_attachments[attachment.id] = attachment
    ec2.tag_new(caller, attachment.id, request)
    if owns(caller, gateway) or gateway.options["AutoAcceptSharedAttachments"] == "enable":
        _make_available(caller, attachment)
    return {"TransitGatewayVpcAttachment": _describe(caller, attachment)}


@action("ec2")
def accept_transit_gateway_vpc_attachment(caller: Caller, request: Fields) -> Fields:
    attachment = _named(caller, request)
    if not owns(caller, attachment.gateway):
        raise Refused("OperationNotPermitted", "Only the transit gateway's owner may accept.")
    require_state(attachment, "pendingAcceptance")
    _make_available(caller, attachment)
    return {"TransitGatewayVpcAttachment": _describe(caller, attachment)}


@action("ec2")
def modify_transit_gateway_vpc_attachment(caller: Caller, request: Fields) -> Fields:
    attachment = _named(caller, request)
    if caller.account != attachment.vpc_owner:
        raise Refused("OperationNotPermitted", "Only the VPC's owner may modify its attachment.")
    require_state(attachment, "available")
    kept = [s for s in attachment.subnets if s not in request.get("RemoveSubnetIds", [])]
    wanted = kept + request.get("AddSubnetIds", [])
    attachment.subnets = _checked_subnets(caller, attachment.vpc, wanted)
    attachment.options |= request.get("Options", {})
    return {"TransitGatewayVpcAttachment": _describe(caller, attachment)}


@action("ec2")
def delete_transit_gateway_vpc_attachment(caller: Caller, request: Fields) -> Fields:
    attachment = _named(caller, request)
    if attachment.state == "deleted":
        raise Refused(NOT_FOUND, f"{attachment.id} was deleted or does not exist.")
    attachment.state = "deleted"
    for table in caller.world.tables_of(attachment.gateway):
        table.associated = [other for other in table.associated if other is not attachment]
        table.propagating = [other for other in table.propagating if other is not attachment]
    return {"TransitGatewayVpcAttachment": _describe(caller, attachment)}


@action("ec2")
def describe_transit_gateway_vpc_attachments(caller: Caller, request: Fields) -> Fields:
    found = ec2.pick(visible_to(caller), request.get("TransitGatewayAttachmentIds"), NOT_FOUND)
    described = (_describe(caller, attachment) for attachment in found)
    names = FILTERS | {"vpc-id": "VpcId"}
    return {"TransitGatewayVpcAttachments": ec2.filtered(described, request, names)}


def visible_to(caller: Caller) -> dict[str, VpcAttachment]:
    """An attachment outlives the share that made it possible."""
    return {
        attachment.id: attachment
        for attachment in caller.world.vpc_attachments.values()
        if attachment.gateway.region == caller.region
        and caller.account in (attachment.vpc_owner, attachment.gateway.owner)
    }


def require_state(attachment: Attachment, state: str) -> None:
    if attachment.state != state:
        raise Refused("IncorrectState", f"{attachment.id} is in invalid state")


def _named(caller: Caller, request: Fields) -> VpcAttachment:
    return ec2.pick(visible_to(caller), [request["TransitGatewayAttachmentId"]], NOT_FOUND)[0]


def _checked_subnets(caller: Caller, vpc: str, ids: list[str]) -> list[str]:
    subnets = [caller.moto("ec2").get_subnet(subnet) for subnet in ids]
    if not subnets:
        raise Refused("InsufficientSubnetsException", "An attachment needs at least one subnet.")
    if any(subnet.vpc_id != vpc for subnet in subnets):
        raise Refused("InvalidParameterValue", f"Not all of the subnets are in {vpc}.")
    if any(subnet.ipv6_native for subnet in subnets):
        raise Refused("InvalidParameterValue", "An IPv6-only subnet takes no attachment.")
    if len({subnet.availability_zone for subnet in subnets}) < len(subnets):
        raise Refused("DuplicateSubnetsInSameZone", "Duplicate Subnets for same AZ")
    return ids


def _make_available(caller: Caller, attachment: VpcAttachment) -> None:
    attachment.state = "available"
    tables, options = caller.world.tables, attachment.gateway.options
    if table := options.get("AssociationDefaultRouteTableId"):
        tables[table].associated.append(attachment)
    if table := options.get("PropagationDefaultRouteTableId"):
        tables[table].propagating.append(attachment)


def _describe(caller: Caller, attachment: VpcAttachment) -> Fields:
    return {
        "TransitGatewayAttachmentId": attachment.id,
        "TransitGatewayId": attachment.gateway.id,
        "VpcId": attachment.vpc,
        "VpcOwnerId": attachment.vpc_owner,
        "State": attachment.state,
        "SubnetIds": attachment.subnets,
        "CreationTime": attachment.created,
        "Options": attachment.options,
        "Tags": ec2.tags_of(caller, attachment.id),
    }
