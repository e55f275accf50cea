"""Attachments in networks and organizations as people have them."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from faults.settings import with_short_intervals
from harness.network import Gateway, Vpc, shares, where
from harness.results import applies, assert_nothing_to_do
from harness.specs import attachment, with_spec
from harness.waiting import wait_until
from scenarios.checks import verdict

ROUTES = ["10.0.0.0/8"]


@pytest.mark.slow
@pytest.mark.parametrize("spoke", ["prod", "dev"])
def test_an_attachment_that_names_the_default_table_stays_in_it(sandbox, spoke):
    gateway, vpc = Gateway.create(sandbox.prod), Vpc.create(sandbox.accounts[spoke], "10.1.0.0/16")
    default = gateway.default_table
    named = attachment("app", gateway, vpc, association=default, propagations=[default])
    assert sandbox.run(named).result["status"] == "applied"

    for resource in (named, attachment("app", gateway, vpc)):
        assert sandbox.run(resource).result["status"] == "unchanged"
        assert gateway.tables_of(vpc) == (default, {default})


@pytest.mark.slow
def test_a_share_inside_an_organization_allows_no_outsider_and_comes_back_if_deleted(fleet):
    gateway, vpc = Gateway.create(fleet.prod), Vpc.create(fleet.dev, "10.1.0.0/16")
    fleet.cloud.organize(fleet.prod.id, fleet.dev.id)
    fleet.cloud.control("forbid-external-shares", account=fleet.prod.id)
    with_short_intervals(fleet).up()

    def delete_share():
        arn = shares(fleet.prod)["tfleet-app"]["resourceShareArn"]
        fleet.prod.ram.delete_resource_share(resourceShareArn=arn)

    # A gateway that has just been shared may be unknown to EC2 for a moment.
    with fleet.rule("absent", action="CreateTransitGatewayVpcAttachment", times=1):
        applies(fleet, wanted := attachment("app", gateway, vpc))
    assert fleet.calls(action="GetResourceShareInvitations") == []

    delete_share()
    assert fleet.tfleet("reconcile", "prod/tgw/app", "--json").result["status"] == "drifted"
    applies(fleet, wanted := with_spec(wanted, routes=ROUTES))
    assert (gateway.visible_to(fleet.dev), list(vpc.routes().values())) == (
        True,
        [{ROUTES[0]: gateway.id}],
    )
    assert_nothing_to_do(fleet, wanted)

    delete_share()
    assert fleet.client.delete("tgw_attachment", "app", "prod").result()["status"] == "applied"
    assert (vpc.attachments(), list(vpc.routes().values())) == ({}, [{}])


def test_a_share_that_ram_does_not_know_of_yet_is_waited_for(sandbox):
    gateway, vpc = Gateway.create(sandbox.prod), Vpc.create(sandbox.dev, "10.1.0.0/16")

    with ThreadPoolExecutor() as pool:
        with sandbox.cloud.lagging(sandbox.dev.id):
            run = pool.submit(sandbox.run, attachment("app", gateway, vpc))
            wait_until(lambda: sandbox.calls(action="GetResourceShareInvitations"), "RAM's refusal")

        assert (run.result().result["status"], run.result().result["attempts"]) == ("applied", 1)


def test_a_propagated_route_an_edge_table_and_an_ipv6_subnet_are_in_nothing_s_way(sandbox):
    prod, ec2 = sandbox.prod, sandbox.prod.ec2
    gateway, vpc = Gateway.create(prod), Vpc.create(prod, "10.1.0.0/16")
    [main], subnets, edge = vpc.routes(), set(vpc.subnets()), vpc.add_table()
    sandbox.cloud.control(
        "propagate-route", account=prod.id, region=prod.region, table=main, to=ROUTES[0]
    )
    internet = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.associate_route_table(RouteTableId=edge, GatewayId=internet)
    block = ec2.associate_vpc_cidr_block(VpcId=vpc.id, AmazonProvidedIpv6CidrBlock=True)
    block = block["Ipv6CidrBlockAssociation"]["Ipv6CidrBlock"].replace("/56", "/64")
    ec2.create_subnet(
        VpcId=vpc.id, Ipv6Native=True, Ipv6CidrBlock=block, AvailabilityZone=f"{prod.region}c"
    )

    wanted = attachment("app", gateway, vpc, routes=ROUTES)
    assert sandbox.run(wanted).result["status"] == "applied"

    assert vpc.routes() == {main: {ROUTES[0]: gateway.id}, edge: {}}
    assert set(vpc.attachments()[gateway.id]["SubnetIds"]) == subnets
    sandbox.assert_converged(wanted)


def test_a_full_security_group_stops_a_run_before_it_makes_anything(sandbox):
    ec2, gateway = sandbox.prod.ec2, Gateway.create(sandbox.prod)
    services, vpc = (Vpc.create(sandbox.prod, it) for it in ("10.0.0.0/16", "10.1.0.0/16"))
    services.attach(gateway)
    [group] = ec2.describe_security_groups(Filters=where("vpc-id", services.id))["SecurityGroups"]

    def admit(*blocks):
        rule = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": it} for it in blocks]}
        return {"GroupId": group["GroupId"], "IpPermissions": [rule]}

    blocks = [f"172.16.{number}.0/24" for number in range(60 - len(group["IpPermissions"]))]
    ec2.authorize_security_group_ingress(**admit(*blocks))
    wanted = attachment("app", gateway, vpc, open_default_groups=True)

    full = sandbox.run(wanted).result
    assert (verdict(full), group["GroupId"] in full["message"]) == (("failed", "conflict"), True)
    assert vpc.attachments() == {}

    ec2.revoke_security_group_ingress(**admit(blocks[0]))
    ec2.authorize_security_group_ingress(**admit("10.0.0.0/8"))
    assert sandbox.run(wanted).result["changes"]["create"] == 1


@pytest.mark.slow
def test_each_part_of_an_attachment_across_accounts_can_be_changed_or_repaired(fleet):
    gateway, vpc = Gateway.create(fleet.prod), Vpc.create(fleet.dev, "10.1.0.0/16")
    zone = Vpc.create(fleet.prod, "10.0.0.0/16").add_private_zone("corp.internal")
    group, ingress = vpc.add_group("api"), [{"group": "api", "port": 443}]
    first = attachment("app", gateway, vpc, routes=ROUTES, ingress=ingress, tags={"a": "1"})
    fleet.cloud.organize(fleet.prod.id, fleet.dev.id)
    with_short_intervals(fleet).up()
    applies(fleet, with_spec(first, private_zones=[zone]))

    # The account leaves the organization, and with it the share.
    fleet.cloud.control("disband", account=fleet.dev.id)
    arn = shares(fleet.prod)["tfleet-app"]["resourceShareArn"]
    fleet.prod.ram.disassociate_resource_share(resourceShareArn=arn, principals=[fleet.dev.id])
    ec2, [table] = fleet.dev.ec2, vpc.routes()
    internet = ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    ec2.replace_route(RouteTableId=table, DestinationCidrBlock=ROUTES[0], GatewayId=internet)
    rules = ec2.describe_security_group_rules(Filters=where("group-id", group))[
        "SecurityGroupRules"
    ]
    [rule] = (it for it in rules if not it["IsEgress"])
    edited = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "CidrIpv4": ROUTES[0]}
    change = {"SecurityGroupRuleId": rule["SecurityGroupRuleId"], "SecurityGroupRule": edited}
    ec2.modify_security_group_rules(GroupId=group, SecurityGroupRules=[change])
    subnet = vpc.add_subnet("c")

    applies(fleet, second := with_spec(first, tags={"b": "2"}))
    assert fleet.tfleet("reconcile", "prod/tgw/app", "--repair", "--json").code == 0

    assert (vpc.routes(), vpc.private_zones()) == ({table: {ROUTES[0]: gateway.id}}, set())
    assert vpc.ingress("api") == {(ROUTES[0], "tcp", 443)}
    assert subnet in vpc.attachments()[gateway.id]["SubnetIds"]
    assert_nothing_to_do(fleet, second)
