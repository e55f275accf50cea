"""Attachments with failed look-ups, conflicts and interrupted runs."""

import pytest

from faults.checks import done, succeeds
from faults.settings import with_short_intervals
from harness.network import Gateway, Vpc, shares
from harness.results import applies, assert_nothing_to_do
from harness.specs import attachment, with_spec
from scenarios.checks import verdict

HUB = {"tags": {"role": "hub"}}
ROUTES = ["10.0.0.0/8"]


def hub_and_spoke(sandbox, spoke):
    return Gateway.create(sandbox.prod, HUB["tags"]), Vpc.create(spoke, "10.1.0.0/16")


def writes(sandbox, since):
    calls = sandbox.calls(since=since, service="ec2|ram|route53")
    return [call.action for call in calls if call.writes]


def assert_fails(result, reason, *mentions):
    assert verdict(result) == ("failed", reason), result
    for mention in mentions:
        assert mention in result["message"], result


def test_no_match_or_an_ambiguous_vpc_fails_and_lists_what_is_there(sandbox):
    gateway, vpc = hub_and_spoke(sandbox, sandbox.dev)
    twins = [Vpc.create(sandbox.dev, "10.7.0.0/16") for _ in range(2)]
    group, since = vpc.add_group("api"), sandbox.cloud.mark()

    outcome = sandbox.run(
        attachment("gateway", {"tags": {"role": "spare"}}, vpc),
        attachment("vpc", HUB, {"account": "dev", "cidr": "10.9.0.0/16"}),
        attachment("twins", HUB, {"account": "dev", "cidr": "10.7.0.0/16"}),
        attachment("group", HUB, vpc, routes=ROUTES, ingress=[{"group": "web", "port": 443}]),
    )

    results = {line["stack"]: line for line in outcome.lines}
    assert_fails(results["tgw/gateway"], "not_found", gateway.id)
    assert_fails(results["tgw/vpc"], "not_found", "10.9.0.0/16", vpc.id)
    assert_fails(results["tgw/twins"], "ambiguous", *(twin.id for twin in twins))
    assert_fails(results["tgw/group"], "not_found", "web")
    assert any(known in results["tgw/group"]["message"] for known in ("api", group))
    assert (outcome.code, writes(sandbox, since)) == (1, [])


def test_a_look_up_that_fails_deletes_nothing(fleet):
    gateway, vpc = hub_and_spoke(fleet, fleet.prod)
    peer = Gateway.create(fleet.prod.at("us-east-1"))
    gateway.peer_with(peer)
    wanted = attachment("app", HUB, {"cidr": vpc.cidr}, routes=ROUTES, peer_routes=True)
    with_short_intervals(fleet).configure(worker={"max_attempts": 1})
    fleet.up()
    applies(fleet, wanted)
    since = fleet.cloud.mark()

    for effect, look_up in [
        ("deny", "DescribeTransitGateways"),
        ("deny", "DescribeVpcs"),
        ("deny", "DescribeRouteTables"),
        ("unavailable", "DescribeTransitGatewayPeeringAttachments"),
    ]:
        with fleet.rule(effect, action=look_up):
            assert fleet.client.put(wanted).result()["status"] == "failed", look_up
    fleet.prod.ec2.delete_tags(Resources=[gateway.id], Tags=[{"Key": "role"}])
    assert_fails(fleet.client.put(wanted).result(), "not_found", gateway.id)

    assert writes(fleet, since) == ["DeleteTags"]
    assert_nothing_to_do(fleet, with_spec(wanted, transit_gateway={"id": gateway.id}))

    # Deleting the attachment needs no matching gateway.
    assert fleet.client.delete("tgw_attachment", "app", "prod").result()["status"] == "applied"
    assert (vpc.attachments(), list(vpc.routes().values()), peer.static_routes()) == ({}, [{}], {})


def test_two_resources_for_one_attachment_or_route_are_refused_with_both_named(fleet):
    gateway, vpc = hub_and_spoke(fleet, fleet.dev)
    spare, by_cidr = Gateway.create(fleet.prod), {"account": "dev", "cidr": vpc.cidr}
    holder = attachment("holder", gateway, vpc, routes=ROUTES)
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, holder)
    [table] = vpc.routes()
    fleet.dev.ec2.create_route(
        RouteTableId=table, DestinationCidrBlock="192.0.2.0/24", TransitGatewayId=gateway.id
    )
    since = fleet.cloud.mark()

    for literal in (
        attachment("rival", gateway, vpc),
        attachment("rival", spare, vpc, routes=ROUTES),
    ):
        for event in ([literal], [holder, literal]):
            [error] = fleet.client.put(*event).rejected()["errors"]
            assert all(name in error["message"] for name in ("holder", "rival")), error

    for looked_up, mentions in [
        (attachment("rival", HUB, by_cidr), ["holder", "rival"]),
        (attachment("rival", spare, by_cidr, routes=ROUTES), ["holder", "rival"]),
        (attachment("rival", spare, by_cidr, routes=["192.0.2.0/24"]), ["192.0.2.0/24", table]),
    ]:
        assert_fails(fleet.client.put(looked_up).result(), "already_exists", *mentions)

    succeeds(fleet.client.delete("tgw_attachment", "rival", "prod"))
    assert writes(fleet, since) == []
    assert_nothing_to_do(fleet, holder)


def test_credentials_of_another_account_are_refused_on_the_vpcs_side_too(sandbox):
    # The role leads to an account that has just such a VPC.
    hub_and_spoke(sandbox, sandbox.staging)
    sandbox.configure(accounts={"dev": {"assume_role": sandbox.staging.role}})
    since = sandbox.cloud.mark()

    outcome = sandbox.run(attachment("app", HUB, {"account": "dev", "cidr": "10.1.0.0/16"}))

    assert_fails(outcome.result, "wrong_account", sandbox.dev.id)
    assert writes(sandbox, since) == []


def test_a_share_that_never_arrives_fails_the_run_and_the_next_one_carries_on(fleet):
    gateway, vpc = hub_and_spoke(fleet, fleet.dev)
    wanted = attachment("app", gateway, vpc)
    fleet.configure(worker={"share_patience": "2s", "max_attempts": 1})
    fleet.up()

    with fleet.cloud.lagging(fleet.dev.id):
        result = fleet.client.put(wanted).result()

    assert (result["status"], gateway.id in result["message"]) == ("failed", True), result
    assert fleet.calls(action="CreateTransitGatewayVpcAttachment") == []
    applies(fleet, wanted)
    assert (len(shares(fleet.prod)), vpc.attachments()[gateway.id]["State"]) == (1, "available")
    assert_nothing_to_do(fleet, wanted)


@pytest.mark.slow
def test_workers_killed_at_each_step_leave_one_of_everything_and_all_of_it_in_state(fleet):
    gateway, vpc = hub_and_spoke(fleet, fleet.dev)
    vpc.add_group("api")
    wanted = attachment("app", gateway, vpc, routes=ROUTES, ingress=[{"group": "api", "port": 443}])
    steps = ["CreateResourceShare", "CreateTransitGatewayVpcAttachment", "CreateRoute"]
    rules = [fleet.rule("hold_after", action=step, times=1) for step in steps]
    with_short_intervals(fleet).dispatcher()

    sent = fleet.client.put(wanted)
    for rule in rules:
        victim = fleet.worker()
        rule.wait()
        victim.kill()
        rule.lift()
    fleet.worker()

    succeeds(sent)
    assert [len(done(fleet, steps[0])), len(done(fleet, steps[1], fleet.dev))] == [1, 1]
    assert vpc.attachments()[gateway.id]["State"] == "available"
    assert list(vpc.routes().values()) == [{ROUTES[0]: gateway.id}]
    assert vpc.ingress("api") == {(ROUTES[0], "tcp", 443)}
    assert_nothing_to_do(fleet, wanted)

    succeeds(fleet.client.delete("tgw_attachment", "app", "prod"))
    assert (vpc.attachments(), list(vpc.routes().values())) == ({}, [{}])
    assert (shares(fleet.prod), vpc.ingress("api")) == ({}, set())
