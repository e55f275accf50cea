"""Resource Access Manager, for sharing gateways with accounts. It is regional."""

import re
import uuid
from collections.abc import Iterable

from emulator.extension.dispatch import Caller, Fields, Refused, action
from emulator.extension.gateways import owns
from emulator.extension.world import Invitation, Share

# Shares


@action("ram")
def create_resource_share(caller: Caller, request: Fields) -> Fields:
    _obey_organization(caller, request.get("allowExternalPrincipals", True))
    share = Share(
        caller.arn("ram", f"resource-share/{uuid.uuid4()}"),
        request["name"],
        caller.account,
        caller.region,
        request.get("allowExternalPrincipals", True),
        _tags(request),
    )
    _associate(caller, share, request)
    caller.world.shares[share.arn] = share
    return {"resourceShare": _describe(share)}


@action("ram")
def update_resource_share(caller: Caller, request: Fields) -> Fields:
    share = _active_share(caller, request)
    _obey_organization(caller, request.get("allowExternalPrincipals", False))
    share.name = request.get("name", share.name)
    share.allows_external = request.get("allowExternalPrincipals", share.allows_external)
    return {"resourceShare": _describe(share)}


@action("ram")
def delete_resource_share(caller: Caller, request: Fields) -> Fields:
    """A deleted share stays in listings."""
    share = _active_share(caller, request)
    _disassociate(caller, share, list(share.principals), list(share.resources))
    share.status = "DELETED"
    return {"returnValue": True}


@action("ram")
def get_resource_shares(caller: Caller, request: Fields) -> Fields:
    if request["resourceOwner"] == "SELF":
        shares = _own_shares(caller)
    else:
        shares = [s for s in _regional(caller) if s.principals.get(caller.account) == "ASSOCIATED"]
    return {
        "resourceShares": [
            _describe(share)
            for share in _among(shares, request.get("resourceShareArns"))
            if request.get("name") in (None, share.name)
            and request.get("resourceShareStatus") in (None, share.status)
        ]
    }


@action("ram")
def list_resource_share_permissions(caller: Caller, request: Fields) -> Fields:
    [share] = _among(_own_shares(caller), [request["resourceShareArn"]])
    arn = f"arn:{caller.partition}:ram::aws:permission/AWSRAMDefaultPermissionTransitGateway"
    default = {"arn": arn, "resourceType": "ec2:TransitGateway", "defaultVersion": True}
    return {"permissions": [default] if share.resources else []}


@action("ram")
def tag_resource(caller: Caller, request: Fields) -> Fields:
    _active_share(caller, request).tags |= _tags(request)
    return {}


@action("ram")
def untag_resource(caller: Caller, request: Fields) -> Fields:
    share = _active_share(caller, request)
    share.tags = {key: value for key, value in share.tags.items() if key not in request["tagKeys"]}
    return {}


def _obey_organization(caller: Caller, allows_external: bool) -> None:
    if allows_external and caller.account in caller.world.closed:
        message = "Denied by a service control policy on ram:RequestedAllowsExternalPrincipals."
        raise Refused("AccessDeniedException", message, 403)


# Associations


@action("ram")
def associate_resource_share(caller: Caller, request: Fields) -> Fields:
    share = _active_share(caller, request)
    _associate(caller, share, request)
    return {"resourceShareAssociations": _changed(caller, share, request)}


@action("ram")
def disassociate_resource_share(caller: Caller, request: Fields) -> Fields:
    share = _active_share(caller, request)
    _disassociate(caller, share, request.get("principals", []), request.get("resourceArns", []))
    return {"resourceShareAssociations": _changed(caller, share, request)}


@action("ram")
def get_resource_share_associations(caller: Caller, request: Fields) -> Fields:
    type = request["associationType"]
    entity = request.get("principal" if type == "PRINCIPAL" else "resourceArn")
    return {
        "resourceShareAssociations": [
            association
            for share in _among(_own_shares(caller), request.get("resourceShareArns"))
            for association in _associations(caller, share)
            if association["associationType"] == type
            and entity in (None, association["associatedEntity"])
            and request.get("associationStatus") in (None, association["status"])
        ]
    }


def _associate(caller: Caller, share: Share, request: Fields) -> None:
    world = caller.world
    principals, resources = request.get("principals", []), request.get("resourceArns", [])
    shareable = {gateway.arn for gateway in world.gateways.values() if owns(caller, gateway)}
    for arn in set(resources) - shareable:
        raise Refused("MalformedArnException", f"{arn} is not a gateway of yours in this region.")
    for account in principals:
        if not re.fullmatch(r"\d{12}", account) or account == share.owner:
            raise Refused("InvalidParameterException", f"You cannot share with {account}.")
        if not (share.allows_external or world.in_one_organization(share.owner, account)):
            message = f"{account} is not in your AWS organization."
            raise Refused("OperationNotPermittedException", message)

    share.resources |= dict.fromkeys(resources, "ASSOCIATED")
    for account in principals:
        if world.in_one_organization(share.owner, account):
            share.principals[account] = "ASSOCIATED"
        elif share.principals.get(account) in (None, "DISASSOCIATED"):
            share.principals[account] = "ASSOCIATING"
            arn = caller.arn("ram", f"resource-share-invitation/{uuid.uuid4()}")
            world.invitations[arn] = Invitation(arn, share, account)


def _disassociate(caller: Caller, share: Share, principals: list[str], arns: list[str]) -> None:
    for entity in {*principals, *arns} - {*share.principals, *share.resources}:
        raise Refused("UnknownResourceException", f"{entity} is not in {share.arn}.")
    share.principals |= dict.fromkeys(principals, "DISASSOCIATED")
    share.resources |= dict.fromkeys(arns, "DISASSOCIATED")
    for invitation in caller.world.invitations.values():
        withdrawn = invitation.share is share and invitation.receiver in principals
        if withdrawn and invitation.status == "PENDING":
            invitation.status = "EXPIRED"


# Invitations


@action("ram")
def get_resource_share_invitations(caller: Caller, request: Fields) -> Fields:
    arns, shares = request.get("resourceShareInvitationArns"), request.get("resourceShareArns")
    if shares and caller.account in caller.world.lagging:
        raise Refused("UnknownResourceException", f"ResourceShare {shares[0]} could not be found.")
    return {
        "resourceShareInvitations": [
            _describe_invitation(invitation)
            for invitation in _received(caller).values()
            if (not arns or invitation.arn in arns)
            and (not shares or invitation.share.arn in shares)
        ]
    }


@action("ram")
def accept_resource_share_invitation(caller: Caller, request: Fields) -> Fields:
    arn = request["resourceShareInvitationArn"]
    invitation = _received(caller).get(arn)
    if invitation is None:
        raise Refused("ResourceShareInvitationArnNotFoundException", f"{arn} was not found.")
    if invitation.status != "PENDING":
        why = "AlreadyAccepted" if invitation.status == "ACCEPTED" else "Expired"
        raise Refused(f"ResourceShareInvitation{why}Exception", f"{arn} is {invitation.status}.")
    invitation.status = "ACCEPTED"
    invitation.share.principals[caller.account] = "ASSOCIATED"
    return {"resourceShareInvitation": _describe_invitation(invitation)}


def _received(caller: Caller) -> dict[str, Invitation]:
    return {
        invitation.arn: invitation
        for invitation in caller.world.invitations.values()
        if (invitation.receiver, invitation.share.region) == (caller.account, caller.region)
        and caller.account not in caller.world.lagging
    }


# Finding and describing


def _regional(caller: Caller) -> list[Share]:
    return [share for share in caller.world.shares.values() if share.region == caller.region]


def _own_shares(caller: Caller) -> list[Share]:
    return [share for share in _regional(caller) if share.owner == caller.account]


def _among(shares: list[Share], arns: Iterable[str] | None) -> list[Share]:
    for arn in set(arns or []) - {share.arn for share in shares}:
        raise Refused("UnknownResourceException", f"ResourceShare {arn} could not be found.")
    return [share for share in shares if not arns or share.arn in arns]


def _active_share(caller: Caller, request: Fields) -> Share:
    active = [share for share in _own_shares(caller) if share.status == "ACTIVE"]
    return _among(active, [request.get("resourceShareArn") or request["resourceArn"]])[0]


def _tags(request: Fields) -> dict[str, str]:
    return {tag["key"]: tag["value"] for tag in request.get("tags", [])}


def _describe(share: Share) -> Fields:
    return {
        "resourceShareArn": share.arn,
        "name": share.name,
        "owningAccountId": share.owner,
        "allowExternalPrincipals": share.allows_external,
        "status": share.status,
        "featureSet": "STANDARD",
        "tags": [{"key": key, "value": value} for key, value in share.tags.items()],
    }


def _associations(caller: Caller, share: Share) -> list[Fields]:
    return [
        {
            "resourceShareArn": share.arn,
            "resourceShareName": share.name,
            "associatedEntity": entity,
            "associationType": type,
            "status": status,
            "external": type == "PRINCIPAL"
            and not caller.world.in_one_organization(share.owner, entity),
        }
        for type, statuses in (("PRINCIPAL", share.principals), ("RESOURCE", share.resources))
        for entity, status in statuses.items()
    ]


def _changed(caller: Caller, share: Share, request: Fields) -> list[Fields]:
    named = request.get("principals", []) + request.get("resourceArns", [])
    return [found for found in _associations(caller, share) if found["associatedEntity"] in named]


def _describe_invitation(invitation: Invitation) -> Fields:
    return {
        "resourceShareInvitationArn": invitation.arn,
        "resourceShareArn": invitation.share.arn,
        "resourceShareName": invitation.share.name,
        "senderAccountId": invitation.share.owner,
        "receiverAccountId": invitation.receiver,
        "invitationTimestamp": invitation.sent,
        "status": invitation.status,
    }
