"""What an account holds, of all that a conformance run may make, and how to delete each thing.

The run deletes all of it at the end. That is why it starts only in accounts that have none.
"""

from collections.abc import Callable, Iterator
from functools import partial

from botocore.exceptions import ClientError

from conformance.stage import Tenant, eventually
from harness.process import Json

type Thing = tuple[str, Callable[[], object]]

GIVEN_ROLES = ("/aws-service-role/", "/aws-reserved/", "/OrganizationAccountAccessRole")


def of(tenant: Tenant) -> Iterator[Thing]:
    """In an order in which they can be deleted, with what costs money first."""
    for things in (_network, _zones, _others, _iam):
        yield from things(tenant)


def signs_of_use(tenant: Tenant) -> Iterator[str]:
    """What a run makes, and the commonest things that it does not."""
    yield from (name for name, _ in of(tenant))
    yield from (f"the table {it}" for it in tenant.list("dynamodb", "list_tables", "TableNames"))
    for it in tenant.list("rds", "describe_db_instances", "DBInstances"):
        yield it["DBInstanceArn"]


def delete(tenant: Tenant) -> None:
    def attempt() -> None:
        refusals = {}
        for name, remove in list(of(tenant)):
            try:
                remove()
            except ClientError as error:
                refusals[name] = error.response["Error"]["Code"]
        assert not (left := {name: refusals.get(name) for name, _ in of(tenant)}), left

    eventually(attempt)


def _iam(tenant: Tenant) -> Iterator[Thing]:
    for noun in ("User", "Group", "Role"):
        for it in tenant.list("iam", f"list_{noun.lower()}s", f"{noun}s"):
            if it["Arn"] != tenant.role and not any(part in it["Arn"] for part in GIVEN_ROLES):
                yield it["Arn"], partial(_delete_entity, tenant, noun, it[f"{noun}Name"])
    iam, own = tenant.client("iam"), tenant.role.rpartition("/")[2]
    for it in tenant.list("iam", "list_policies", "Policies", Scope="Local"):
        roles = iam.list_entities_for_policy(PolicyArn=it["Arn"]).get("PolicyRoles", [])
        if own not in [role["RoleName"] for role in roles]:
            yield it["Arn"], partial(_delete_policy, tenant, it["Arn"])


def _delete_entity(tenant: Tenant, noun: str, name: str) -> None:
    iam, own, kind = tenant.client("iam"), {f"{noun}Name": name}, noun.lower()
    for it in tenant.list("iam", f"list_attached_{kind}_policies", "AttachedPolicies", **own):
        getattr(iam, f"detach_{kind}_policy")(PolicyArn=it["PolicyArn"], **own)
    for inline in getattr(iam, f"list_{kind}_policies")(**own)["PolicyNames"]:
        getattr(iam, f"delete_{kind}_policy")(PolicyName=inline, **own)
    if noun == "User":
        for it in tenant.list("iam", "list_groups_for_user", "Groups", **own):
            iam.remove_user_from_group(GroupName=it["GroupName"], **own)
        for it in tenant.list("iam", "list_access_keys", "AccessKeyMetadata", **own):
            iam.delete_access_key(AccessKeyId=it["AccessKeyId"], **own)
    getattr(iam, f"delete_{kind}")(**own)


def _delete_policy(tenant: Tenant, arn: str) -> None:
    iam = tenant.client("iam")
    for it in iam.list_policy_versions(PolicyArn=arn)["Versions"]:
        if not it["IsDefaultVersion"]:
            iam.delete_policy_version(PolicyArn=arn, VersionId=it["VersionId"])
    iam.delete_policy(PolicyArn=arn)


def _zones(tenant: Tenant) -> Iterator[Thing]:
    for it in tenant.list("route53", "list_hosted_zones", "HostedZones"):
        yield f"the zone {it['Name']}", partial(_delete_zone, tenant, it)


def _delete_zone(tenant: Tenant, zone: Json) -> None:
    route53, id = tenant.client("route53"), zone["Id"]
    sets = tenant.list(
        "route53", "list_resource_record_sets", "ResourceRecordSets", HostedZoneId=id
    )
    for it in sets:
        if it["Name"] != zone["Name"] or it["Type"] not in ("NS", "SOA"):
            batch = {"Changes": [{"Action": "DELETE", "ResourceRecordSet": it}]}
            route53.change_resource_record_sets(HostedZoneId=id, ChangeBatch=batch)
    route53.delete_hosted_zone(Id=id)


def _network(tenant: Tenant) -> Iterator[Thing]:
    ec2 = tenant.client("ec2")

    def each(listing: str, key: str, id: str, remove: str) -> Iterator[Thing]:
        for it in tenant.list("ec2", f"describe_{listing}", key):
            if it["State"] != "deleted" and it.get("OwnerId", tenant.id) == tenant.id:
                yield it[id], partial(getattr(ec2, remove), **{id: it[id]})

    for made in tenant.list("ec2", "describe_instances", "Reservations"):
        for id in (
            it["InstanceId"] for it in made["Instances"] if it["State"]["Name"] != "terminated"
        ):
            yield id, partial(ec2.terminate_instances, InstanceIds=[id])
    yield from each("volumes", "Volumes", "VolumeId", "delete_volume")
    yield from each(
        "transit_gateway_vpc_attachments",
        "TransitGatewayVpcAttachments",
        "TransitGatewayAttachmentId",
        "delete_transit_gateway_vpc_attachment",
    )
    for it in tenant.list("ram", "get_resource_shares", "resourceShares", resourceOwner="SELF"):
        if it["status"] != "DELETED":
            arn = it["resourceShareArn"]
            yield arn, partial(tenant.client("ram").delete_resource_share, resourceShareArn=arn)
    yield from each(
        "transit_gateways", "TransitGateways", "TransitGatewayId", "delete_transit_gateway"
    )
    for it in tenant.list("ec2", "describe_vpcs", "Vpcs"):
        if not it["IsDefault"]:
            yield it["VpcId"], partial(_delete_vpc, tenant, it["VpcId"])


def _delete_vpc(tenant: Tenant, vpc: str) -> None:
    ec2, own = tenant.client("ec2"), [{"Name": "vpc-id", "Values": [vpc]}]
    for it in tenant.list("ec2", "describe_route_tables", "RouteTables", Filters=own):
        if not any(association["Main"] for association in it["Associations"]):
            for association in it["Associations"]:
                ec2.disassociate_route_table(AssociationId=association["RouteTableAssociationId"])
            ec2.delete_route_table(RouteTableId=it["RouteTableId"])
    attached = [{"Name": "attachment.vpc-id", "Values": [vpc]}]
    for it in tenant.list(
        "ec2", "describe_internet_gateways", "InternetGateways", Filters=attached
    ):
        ec2.detach_internet_gateway(InternetGatewayId=it["InternetGatewayId"], VpcId=vpc)
        ec2.delete_internet_gateway(InternetGatewayId=it["InternetGatewayId"])
    for it in tenant.list("ec2", "describe_security_groups", "SecurityGroups", Filters=own):
        if it["GroupName"] != "default":
            ec2.delete_security_group(GroupId=it["GroupId"])
    for it in tenant.list("ec2", "describe_subnets", "Subnets", Filters=own):
        ec2.delete_subnet(SubnetId=it["SubnetId"])
    ec2.delete_vpc(VpcId=vpc)


def _others(tenant: Tenant) -> Iterator[Thing]:
    ssm, s3 = tenant.client("ssm"), tenant.client("s3")
    for it in tenant.list("ssm", "describe_parameters", "Parameters"):
        yield f"the parameter {it['Name']}", partial(ssm.delete_parameter, Name=it["Name"])
    for it in s3.list_buckets()["Buckets"]:
        yield f"the bucket {it['Name']}", partial(s3.delete_bucket, Bucket=it["Name"])
