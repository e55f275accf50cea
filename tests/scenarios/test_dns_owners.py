"""Records that belong to a service, and delegations that follow another zone."""

from harness.hosted import Hosted, rrset, with_hosts
from harness.resources import owned_record, record, zone
from harness.results import applies, assert_nothing_to_do
from harness.waiting import wait_until
from scenarios.checks import changes


def error_text(sent):
    return " ".join(error["message"] for error in sent.rejected()["errors"])


def test_a_service_s_record_waits_for_its_zone_and_has_one_owner(fleet):
    hosted, [host] = with_hosts(fleet.prod, "example.org", 1)
    shop = record("shop", "A", "192.0.2.7")
    declared = zone("example.org", host, adopt=True)
    fleet.up()

    early = fleet.client.put(owned_record("shop-frontend", shop))

    assert early.result()["status"] == "waiting"
    applies(fleet, declared)
    assert early.result(final=True)["status"] == "applied"

    for rival, names in [
        (owned_record("rival", shop), ["rival", "shop-frontend"]),
        (
            owned_record("rival", record("shop", "CNAME", "example.net.")),
            ["rival", "shop-frontend"],
        ),
        (owned_record("rival", host), ["rival", "route53_zone example.org"]),
        (zone("example.org", host, shop), ["route53_zone example.org", "shop-frontend"]),
    ]:
        said = error_text(fleet.client.put(rival))
        assert all(name in said for name in names), said
    assert "shop-frontend" in error_text(fleet.client.delete("route53_zone", "example.org", "prod"))

    strict = zone("example.org", host, adopt=True, undeclared="delete")
    assert changes(fleet.client.put(strict).result()) == {}
    assert hosted.answers("shop") == {"A": ["192.0.2.7"]}
    assert_nothing_to_do(fleet, strict, owned_record("shop-frontend", shop))


def test_a_delegation_follows_a_zone_of_another_account_and_outlives_it(fleet):
    parent = Hosted.create(fleet.prod, "example.org", rrset("dev", "NS", "old.example.net."))
    delegating = zone(
        "example.org", record("dev", "NS", name_servers_of={"account": "dev"}), adopt=True
    )
    child = zone("dev.example.org", account="dev", adopt=True)
    fleet.set_deletion("allow")
    fleet.up()

    def delegated():
        return [server.rstrip(".") for server in parent.answers("dev")["NS"]]

    sent = fleet.client.put(delegating)

    assert sent.result()["status"] == "waiting"
    assert delegated() == ["old.example.net"]

    first = Hosted.create(fleet.dev, "dev.example.org").name_servers()

    assert sorted(applies(fleet, child)["outputs"]["name_servers"]) == first
    assert sent.result(final=True)["status"] == "applied"
    assert delegated() == first

    assert (
        fleet.client.delete("route53_zone", "dev.example.org", "dev").result()["status"]
        == "applied"
    )
    assert changes(fleet.client.put(delegating).result()) == {}
    assert delegated() == first

    second = Hosted.create(fleet.dev, "dev.example.org").name_servers()
    applies(fleet, child)

    wait_until(lambda: delegated() == second, "the delegation to follow the new zone")


def test_a_delegation_to_an_account_that_cannot_be_read_holds_up_no_other_record(fleet):
    hosted, [host] = with_hosts(fleet.prod, "example.org", 1)
    delegation = record("dev", "NS", name_servers_of={"account": "dev"})
    fleet.rule("deny", fleet.dev, service="route53")
    fleet.up()

    result = fleet.client.put(zone("example.org", host, delegation, adopt=True)).result()

    assert (result["status"], changes(result)) == ("failed", {"import": 2})
    assert "dev.example.org of dev" in result["message"]
    assert hosted.answers("dev") == {}


def test_a_zone_with_somebody_elses_record_loses_nothing_to_a_delete_or_a_new_domain(sandbox):
    hosted, [ours, _theirs] = with_hosts(sandbox.prod, "example.org", 2)
    sandbox.set_deletion("allow")
    assert sandbox.run(zone("example.org", ours, adopt=True)).code == 0

    deleted = sandbox.tfleet("delete", "route53_zone", "example.org", "--account=prod", "--local")
    moved = sandbox.run(zone("example.org", ours, domain="example.net"))

    assert (deleted.code, moved.result["reason"]) == (1, "conflict")
    assert "host1.example.org A" in deleted.stdout
    assert (len(hosted.sets()), sandbox.prod.zones()) == (2, ["example.org"])
