"""An attachment is made, changed and removed, and checked from each account's side."""

import pytest
import yaml

from harness.account import Account
from harness.hub import Hub
from harness.network import Gateway, Vpc, invitations, shares, tags
from harness.paths import ROOT
from harness.results import actions, applies, assert_nothing_to_do
from harness.sandbox import finish
from harness.specs import attachment, with_spec
from scenarios.checks import verdict

EXAMPLE = ROOT / "examples/network/hub.yaml"


def refused_writes(sandbox):
    """The provider retries some refusals, which would hide a step taken too early."""
    calls = sandbox.calls(service="ec2|ram|route53")
    return [call.action for call in calls if call.writes and call.status >= 400]


def attachment_id(gateway, vpc):
    """Both sides see it, and it is available."""
    sides = gateway.attachments()[vpc.id], vpc.attachments()[gateway.id]
    assert [side["State"] for side in sides] == ["available", "available"]
    return sides[0]["TransitGatewayAttachmentId"]


@pytest.mark.slow
def test_the_example_hub_gets_two_spokes_and_loses_one_without_disturbing_the_other(fleet):
    hub = Hub.create(fleet)
    gateway, network = hub.gateway, hub.gateway.account
    fleet.configure(accounts={"network": {"default_tags": {"team": "network", "cost": "shared"}}})
    fleet.up()

    outcome = fleet.tfleet("submit", EXAMPLE, "--json")

    assert outcome.statuses == {"network/tgw/prod": "applied", "network/tgw/staging": "applied"}
    assert refused_writes(fleet) == ["CreateResourceShare"], "which shows that prod is outside"
    for result in outcome.lines:
        vpc = {"tgw/prod": hub.prod, "tgw/staging": hub.staging}[result["stack"]]
        attachments = {gateway.id: attachment_id(gateway, vpc)}
        assert result["outputs"] == {"vpc_id": vpc.id, "attachments": attachments}
        assert result["attempts"] == 1
        assert set(vpc.attachments()[gateway.id]["SubnetIds"]) == vpc.subnets().keys()
        assert gateway.tables_of(vpc) == (gateway.default_table, {gateway.default_table})
        assert vpc.private_zones() == {hub.zone}
    assert shares(network).keys() == {"tfleet-prod", "tfleet-staging"}
    assert [invitation["status"] for invitation in invitations(fleet.prod)] == ["ACCEPTED"]
    assert invitations(fleet.staging) == []
    assert list(hub.prod.routes().values()) == [{"10.0.0.0/8": gateway.id}] * 2
    assert list(hub.staging.routes().values()) == [{"10.0.0.0/16": gateway.id}]
    assert hub.peer.static_routes() == {hub.prod.cidr: hub.peering}
    assert hub.services.ingress() == {(hub.prod.cidr, "-1", -1)}
    assert hub.prod.ingress("api") == {("10.0.0.0/8", "tcp", 443)}
    assert hub.prod.ingress() == hub.staging.ingress() == set()
    sides = gateway.attachments()[hub.prod.id], hub.prod.attachments()[gateway.id]
    for tagged in (*sides, shares(network)["tfleet-prod"]):
        assert tags(tagged).items() >= {("team", "payments"), ("cost", "shared")}
    prod, staging = yaml.safe_load_all(EXAMPLE.read_text())
    assert_nothing_to_do(fleet, prod, staging)

    delete = fleet.client.delete("tgw_attachment", "prod", "network")
    assert verdict(delete.result()) == ("awaiting_approval", "deletion_needs_approval")
    assert attachment_id(gateway, hub.prod)
    assert fleet.tfleet("approve", delete.result()["plan_id"]).code == 0

    assert delete.result(final=True)["status"] == "applied"
    assert gateway.attachments().keys() == {hub.services.id, hub.staging.id}
    assert (hub.prod.attachments(), list(hub.prod.routes().values())) == ({}, [{}, {}])
    assert hub.prod.ingress("api") == hub.services.ingress() == hub.prod.private_zones() == set()
    assert (hub.peer.static_routes(), shares(network).keys()) == ({}, {"tfleet-staging"})
    authorized = network.route53.list_vpc_association_authorizations(HostedZoneId=hub.zone)["VPCs"]
    assert hub.prod.for_route53 not in authorized
    assert (gateway.visible_to(fleet.prod), gateway.visible_to(fleet.staging)) == (False, True)
    assert_nothing_to_do(fleet, staging)


def test_each_matching_gateway_is_attached_and_earlier_choices_are_kept(fleet):
    ec2 = fleet.prod.ec2
    lowest, middle, highest = sorted(
        (Gateway.create(fleet.prod) for _ in range(3)), key=lambda gateway: gateway.id
    )
    ec2.create_tags(Resources=[middle.id, highest.id], Tags=[{"Key": "role", "Value": "hub"}])
    vpc = Vpc.create(fleet.prod, "10.1.0.0/16", zones="aabb")
    neighbour = Vpc.create(fleet.prod, "10.2.0.0/16")
    neighbour.attach(middle)
    routes = dict.fromkeys(["10.0.0.0/8", "2001:db8::/32"], middle.id)
    wanted = attachment(
        "app",
        {"tags": {"role": "hub"}},
        {"cidr": vpc.cidr},
        routes=list(routes),
        open_default_groups=True,
    )
    fleet.up()

    first = applies(fleet, wanted)

    assert first["outputs"]["attachments"] == {
        gateway.id: attachment_id(gateway, vpc) for gateway in (middle, highest)
    }
    chosen = vpc.attachments()[middle.id]["SubnetIds"]
    assert sorted(vpc.subnets()[subnet] for subnet in chosen) == ["a", "b"]
    assert list(vpc.routes().values()) == [routes]
    assert (neighbour.ingress(), vpc.ingress()) == ({(vpc.cidr, "-1", -1)}, set())
    assert (shares(fleet.prod), refused_writes(fleet)) == ({}, [])

    # Ids are random, so that among these some very likely sort before the chosen and some after.
    for zone in "ab" * 10:
        vpc.add_subnet(zone)
    everywhere = with_spec(wanted, transit_gateway={"tags": {}})

    assert actions(applies(fleet, everywhere)) == {
        f"aws_ec2_transit_gateway_vpc_attachment.{lowest.id}_TO_{vpc.id}": "create"
    }
    assert vpc.attachments()[middle.id]["SubnetIds"] == chosen
    assert list(vpc.routes().values()) == [routes]
    assert_nothing_to_do(fleet, everywhere)


@pytest.mark.parametrize(
    ("vpc_account", "accepts"),
    [("prod", "disable"), ("dev", "disable"), ("dev", "enable")],
    ids=["one account", "two accounts", "a gateway that accepts by itself"],
)
def test_the_gateways_tables_can_be_chosen_changed_and_left_to_the_default(
    fleet, vpc_account, accepts
):
    region = "ap-south-1"
    gateway = Gateway.create(fleet.prod.at(region), AutoAcceptSharedAttachments=accepts)
    default, red, blue = gateway.default_table, gateway.add_table(), gateway.add_table()
    vpc = Vpc.create(fleet.accounts[vpc_account].at(region), "10.1.0.0/16")
    [main], table, subnet = vpc.routes(), vpc.add_table(), vpc.add_subnet("a")
    rule = {"group": vpc.add_group("dns"), "port": 53, "protocol": "udp", "from": ["10.9.0.0/16"]}
    plain = attachment(
        "app",
        gateway,
        vpc,
        region=region,
        subnets=[subnet],
        routes=["10.0.0.0/8"],
        route_tables=[table],
        ingress=[rule],
    )
    fleet.set_deletion("allow")
    fleet.up()

    for choice, tables in [
        ({"association": red, "propagations": [red, blue]}, (red, {red, blue})),
        ({"association": blue, "propagations": []}, (blue, set())),
        ({}, (default, {default})),
    ]:
        applies(fleet, with_spec(plain, **choice))
        assert gateway.tables_of(vpc) == tables
        assert_nothing_to_do(fleet, with_spec(plain, **choice))

    assert len(fleet.calls(action="CreateTransitGatewayVpcAttachment")) == 1
    assert {call.status for call in fleet.calls(action="DisassociateTransitGateway.*")} == {200}
    assert vpc.attachments()[gateway.id]["SubnetIds"] == [subnet]
    assert vpc.routes() == {main: {}, table: {"10.0.0.0/8": gateway.id}}
    assert vpc.ingress("dns") == {("10.9.0.0/16", "udp", 53)}


@pytest.mark.soak
def test_a_run_without_the_proxy_crosses_accounts_in_govcloud_and_waits_for_a_slow_share(sandbox):
    owner, guest = (Account(name, sandbox.cloud, region="us-gov-west-1") for name in ("hub", "app"))
    for account in (owner, guest):
        sandbox.accounts[account.name] = account
        settings = {"id": account.id, "region": account.region, "assume_role": account.role}
        sandbox.configure(accounts={account.name: settings})
    sandbox.configure(terraform={"provider_gate": False})
    # A gateway with no default table, whose attachments therefore have none either.
    gateway = Gateway.create(
        owner, DefaultRouteTableAssociation="disable", DefaultRouteTablePropagation="disable"
    )
    vpc = Vpc.create(guest, "10.1.0.0/16")
    wanted = attachment("app", gateway, vpc, routes=["10.0.0.0/8"])

    with sandbox.cloud.lagging(guest.id):
        run = sandbox.start("run", sandbox.write(wanted), "--json")
        run.wait_until(
            lambda: sandbox.calls(guest, action="GetResourceShareInvitations")[1:],
            "it looked twice for the invitation",
        )

    assert finish(run).statuses == {"hub/tgw/app": "applied"}
    assert attachment_id(gateway, vpc)
    assert list(vpc.routes().values()) == [{"10.0.0.0/8": gateway.id}]
    assert refused_writes(sandbox) == []
    sandbox.assert_converged(wanted)
