"""What the emulator was taught, asked of AWS with no tfleet. A function's name is its row."""

import json
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from botocore.exceptions import ClientError

from conformance.stage import Stage, eventually, refused
from conformance.table import NotChecked, Table
from harness.process import Json
from harness.specs import DOCUMENT

POLICY = json.dumps(DOCUMENT)
BEHAVIOURS: list[tuple[str, Callable[[Stage], None]]] = []
OUT_OF_REACH = [
    ("IAM", "a read may miss what was just made", "it cannot be brought about"),
    ("IAM", "a page may end early", "it cannot be brought about"),
    ("STS", "an opt in region fails unless both accounts have it", "it takes an opt-in region"),
    ("Route 53", "calls and changes are throttled", "it would disturb the other checks"),
    ("Route 53", "a zone's changes come into force in order", "it cannot be seen"),
    ("RAM", "a new share may be unknown for a while", "it cannot be brought about"),
    ("RAM", "an organization may forbid outside accounts", "it takes a service control policy"),
    ("EC2", "a static route may stand beside a propagated one", "it takes a VPN connection"),
    ("EC2", "a mounted volume is not detached", "it takes a login on the machine"),
    ("S3", "a bucket may demand encryption", "it is the bucket's own policy"),
]


def check(stage: Stage, table: Table) -> None:
    def skip(why: str) -> None:
        raise NotChecked(why)

    for service, behaviour in BEHAVIOURS:
        table.run(service, behaviour.__name__.replace("_", " "), behaviour, stage)
    for service, name, why in OUT_OF_REACH:
        table.run(service, name, skip, why)


def of(service: str) -> Callable[[Callable[[Stage], None]], None]:
    return lambda behaviour: BEHAVIOURS.append((service, behaviour))


def new_user(stage: Stage) -> tuple[Any, Json]:
    iam, own = stage.hub.client("iam"), {"UserName": f"User-{uuid.uuid4().hex[:8]}"}
    iam.create_user(**own)
    iam.get_waiter("user_exists").wait(**own)
    return iam, own


@of("IAM")
def names_ignore_case_and_keep_their_own(stage: Stage) -> None:
    iam, own = new_user(stage)
    name, prefix = own["UserName"], f"arn:{stage.hub.role.split(':')[1]}:iam::aws:policy"
    assert iam.get_user(UserName=name.lower())["User"]["UserName"] == name
    with refused("EntityAlreadyExists"):
        iam.create_user(UserName=name.upper())
    policy = iam.get_policy(PolicyArn=f"{prefix}/securityaudit")["Policy"]
    assert policy["PolicyName"] == "SecurityAudit"


@of("IAM")
def a_user_has_ten_groups_and_2048_characters_of_policy(stage: Stage) -> None:
    iam, own = new_user(stage)
    for number in range(11):
        iam.create_group(GroupName=f"g{number}")
    for number in range(10):
        eventually(partial(iam.add_user_to_group, GroupName=f"g{number}", **own), patience=60)
    with refused("LimitExceeded"):
        iam.add_user_to_group(GroupName="g10", **own)
    large = POLICY.replace('"*"', f'"arn:aws:s3:::{"x" * 2048}"')
    with refused("LimitExceeded"):
        iam.put_user_policy(PolicyName="large", PolicyDocument=large, **own)


@of("IAM")
def a_policy_has_five_versions(stage: Stage) -> None:
    iam = stage.hub.client("iam")
    arn = iam.create_policy(PolicyName="versions", PolicyDocument=POLICY)["Policy"]["Arn"]
    add = partial(iam.create_policy_version, PolicyArn=arn, PolicyDocument=POLICY)
    for _ in range(4):
        eventually(add, patience=60)
    with refused("LimitExceeded"):
        add()


@of("IAM")
def what_is_in_use_is_not_deleted(stage: Stage) -> None:
    iam, own = new_user(stage)
    arn = iam.create_policy(PolicyName="boundary", PolicyDocument=POLICY)["Policy"]["Arn"]
    eventually(
        partial(iam.put_user_permissions_boundary, PermissionsBoundary=arn, **own), patience=60
    )
    iam.create_access_key(**own)
    for delete in (partial(iam.delete_user, **own), partial(iam.delete_policy, PolicyArn=arn)):
        with refused("DeleteConflict"):
            delete()


@of("IAM")
def an_unknown_key_is_denied_and_not_absent(stage: Stage) -> None:
    with refused("AccessDenied"):
        stage.hub.client("iam").get_access_key_last_used(AccessKeyId="AKIAIOSFODNN7EXAMPLE")


@of("IAM")
def the_credential_report_is_kept(stage: Stage) -> None:
    iam = stage.hub.client("iam")
    iam.generate_credential_report()
    first = eventually(iam.get_credential_report, patience=120)
    new_user(stage)
    assert iam.generate_credential_report()["State"] == "COMPLETE"
    assert iam.get_credential_report()["Content"] == first["Content"]


@of("IAM")
def a_password_meets_the_account_s_policy(stage: Stage) -> None:
    iam, own = new_user(stage)
    try:
        iam.get_account_password_policy()
        raise NotChecked("the account has a policy of its own")
    except iam.exceptions.NoSuchEntityException:
        iam.update_account_password_policy(MinimumPasswordLength=40)
    try:
        with refused("PasswordPolicyViolation"):
            iam.create_login_profile(Password=f"Aa!{uuid.uuid4().hex}", **own)
            iam.delete_login_profile(**own)
    finally:
        iam.delete_account_password_policy()


@of("STS")
def a_chained_session_lasts_an_hour_at_most(stage: Stage) -> None:
    statement = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": stage.hub.id}}
    trust = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    made = stage.hub.client("iam").create_role(
        RoleName="chained", AssumeRolePolicyDocument=trust, MaxSessionDuration=7200
    )
    assume = partial(
        stage.hub.client("sts").assume_role, RoleArn=made["Role"]["Arn"], RoleSessionName="chained"
    )
    eventually(partial(assume, DurationSeconds=3600), patience=60)
    with refused("ValidationError"):
        assume(DurationSeconds=3601)


@of("Route 53")
def a_batch_is_all_or_nothing_and_has_limits(stage: Stage) -> None:
    route53, domain = stage.hub.client("route53"), "batches.tfleet-conformance.org."
    id = route53.create_hosted_zone(Name=domain, CallerReference=uuid.uuid4().hex)["HostedZone"][
        "Id"
    ]

    def change(name: str, action: str = "CREATE", ttl: int = 60, **more: object) -> Json:
        values = [{"Value": "192.0.2.1"}]
        set = {
            "Name": f"{name}.{domain}",
            "Type": "A",
            "TTL": ttl,
            "ResourceRecords": values,
            **more,
        }
        return {"Action": action, "ResourceRecordSet": set}

    def send(*changes: Json) -> Json:
        return dict(
            route53.change_resource_record_sets(HostedZoneId=id, ChangeBatch={"Changes": changes})
        )

    for batch in (
        [change("a"), change("absent", "DELETE")],
        [change(f"h{number}", "UPSERT") for number in range(501)],
        [change("w", ttl=ttl, SetIdentifier=str(ttl), Weight=1) for ttl in (60, 61)],
    ):
        with refused("InvalidChangeBatch"):
            send(*batch)
    assert len(route53.list_resource_record_sets(HostedZoneId=id)["ResourceRecordSets"]) == 2
    route53.get_waiter("resource_record_sets_changed").wait(
        Id=send(change("a"))["ChangeInfo"]["Id"]
    )


@of("Route 53")
def a_listing_goes_on_past_its_name_and_the_soa_can_be_written_unchanged(stage: Stage) -> None:
    route53 = stage.hub.client("route53")
    domains = [f"{label}.listing.tfleet-conformance.org." for label in "ab"]
    made = [route53.create_hosted_zone(Name=it, CallerReference=uuid.uuid4().hex) for it in domains]
    ids = [it["HostedZone"]["Id"].removeprefix("/hostedzone/") for it in made]
    listed = route53.list_hosted_zones_by_name(DNSName=domains[0])["HostedZones"]
    assert [it["Name"] for it in listed[:2]] == domains
    tags = route53.list_tags_for_resources(ResourceType="hostedzone", ResourceIds=ids)
    assert {it["ResourceId"] for it in tags["ResourceTagSets"]} == set(ids)

    sets = route53.list_resource_record_sets(HostedZoneId=ids[0])["ResourceRecordSets"]
    soa = [{"Action": "UPSERT", "ResourceRecordSet": it} for it in sets if it["Type"] == "SOA"]
    sent = route53.change_resource_record_sets(HostedZoneId=ids[0], ChangeBatch={"Changes": soa})
    assert sent["ChangeInfo"]["Status"] == "PENDING"
    assert route53.list_resource_record_sets(HostedZoneId=ids[0])["ResourceRecordSets"] == sets


@of("RAM")
def an_outside_account_needs_leave_and_an_invitation(stage: Stage) -> None:
    ram, gateway = stage.hub.client("ram"), stage.gateway
    share = partial(
        ram.create_resource_share,
        name="outside",
        resourceArns=[gateway["TransitGatewayArn"]],
        principals=[stage.spoke.id],
    )
    try:
        share(allowExternalPrincipals=False)
        raise NotChecked("the accounts share through their organization")
    except ClientError as error:
        code = error.response["Error"]["Code"]
        assert code in ("OperationNotPermittedException", "InvalidParameterException"), code
    arn = share(allowExternalPrincipals=True)["resourceShare"]["resourceShareArn"]

    def invited() -> None:
        found = stage.spoke.client("ram").get_resource_share_invitations(resourceShareArns=[arn])
        assert [it["status"] for it in found["resourceShareInvitations"]] == ["PENDING"]

    eventually(invited)
    assert not stage.spoke.list("ec2", "describe_transit_gateways", "TransitGateways")


@of("EC2")
def an_ipv6_subnet_and_an_edge_table_take_no_gateway(stage: Stage) -> None:
    ec2, gateway = stage.hub.client("ec2"), {"TransitGatewayId": stage.gateway["TransitGatewayId"]}
    vpc, subnet = stage.hub.vpc("10.3.0.0/16")
    ec2.associate_vpc_cidr_block(VpcId=vpc, AmazonProvidedIpv6CidrBlock=True)

    def ipv6_subnet() -> str:
        [own] = ec2.describe_vpcs(VpcIds=[vpc])["Vpcs"][0]["Ipv6CidrBlockAssociationSet"]
        block = own["Ipv6CidrBlock"].replace("/56", "/64")
        return str(
            ec2.create_subnet(VpcId=vpc, Ipv6Native=True, Ipv6CidrBlock=block)["Subnet"]["SubnetId"]
        )

    attach, only_ipv6 = (
        partial(ec2.create_transit_gateway_vpc_attachment, VpcId=vpc, **gateway),
        eventually(ipv6_subnet),
    )
    with refused():
        attach(SubnetIds=[only_ipv6])
    attach(SubnetIds=[subnet])

    internet = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.attach_internet_gateway(InternetGatewayId=internet, VpcId=vpc)
    plain, edge = (
        ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"] for _ in range(2)
    )
    ec2.associate_route_table(RouteTableId=edge, GatewayId=internet)
    route = partial(ec2.create_route, DestinationCidrBlock="192.0.2.0/24", **gateway)
    eventually(partial(route, RouteTableId=plain))
    with refused():
        route(RouteTableId=edge)


@of("EC2")
def a_security_group_has_sixty_rules(stage: Stage) -> None:
    ec2, (vpc, _) = stage.hub.client("ec2"), stage.hub.vpc("10.4.0.0/16")
    group = ec2.create_security_group(VpcId=vpc, GroupName="full", Description="full")["GroupId"]

    def admit(numbers: range) -> None:
        rule = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": f"10.0.{it}.0/24"} for it in numbers]}
        ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[rule])

    eventually(partial(admit, range(60)), patience=60)
    with refused("RulesPerSecurityGroupLimitExceeded"):
        admit(range(60, 61))


@of("EC2")
def a_stopped_machine_has_no_public_address(stage: Stage) -> None:
    ec2, (_, subnet) = stage.hub.client("ec2"), stage.hub.vpc("10.5.0.0/16")
    interface = {"DeviceIndex": 0, "SubnetId": subnet, "AssociatePublicIpAddress": True}
    made = ec2.run_instances(
        ImageId=stage.image,
        InstanceType="t3.micro",
        MinCount=1,
        MaxCount=1,
        NetworkInterfaces=[interface],
    )
    own = {"InstanceIds": [made["Instances"][0]["InstanceId"]]}

    def is_public_when(state: str) -> bool:
        ec2.get_waiter(f"instance_{state}").wait(**own)
        [machine] = ec2.describe_instances(**own)["Reservations"][0]["Instances"]
        return "Association" in machine["NetworkInterfaces"][0]

    assert is_public_when("running")
    ec2.stop_instances(**own)
    assert not is_public_when("stopped")


@of("S3")
def a_bucket_names_its_region(stage: Stage) -> None:
    s3, name, region = stage.hub.client("s3"), f"tfleet-{uuid.uuid4().hex}", stage.hub.region
    place = (
        {}
        if region == "us-east-1"
        else {"CreateBucketConfiguration": {"LocationConstraint": region}}
    )
    s3.create_bucket(Bucket=name, **place)
    assert (
        s3.head_bucket(Bucket=name)["ResponseMetadata"]["HTTPHeaders"]["x-amz-bucket-region"]
        == region
    )
