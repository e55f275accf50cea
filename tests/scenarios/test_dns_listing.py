"""An account's runs share their listings of zones, and no old listing misleads one of them."""

from collections import Counter

import pytest

from harness.hosted import ADDRESS, Hosted, rrset
from harness.resources import record, zone
from harness.results import applies

WWW = record("www", "A", ADDRESS)


def existing(account, *domains):
    zones = [Hosted.create(account, it, rrset("www", "A", ADDRESS)) for it in domains]
    for it in zones:
        account.route53.change_tags_for_resource(
            ResourceType="hostedzone", ResourceId=it.id, AddTags=[{"Key": "of", "Value": it.domain}]
        )
    return zones


def stored(fleet, domain):
    resources = fleet.state(fleet.prod, f"route53/{domain}")["resources"]
    [found] = (it for it in resources if it["type"] == "aws_route53_zone")
    return found["instances"][0]["attributes"]


def adopting(*domains):
    return [zone(it, WWW, adopt=True) for it in domains]


@pytest.fixture
def one_at_a_time(fleet):
    fleet.configure(worker={"concurrency": 1}, accounts={"prod": {"route53_rate": 100}})
    fleet.up()


@pytest.mark.usefixtures("one_at_a_time")
@pytest.mark.parametrize("may_batch", [True, False])
def test_the_zones_of_one_event_are_adopted_with_one_listing_and_their_own_tags(fleet, may_batch):
    domains = [f"zone{n}.example" for n in range(12)]
    zones = existing(fleet.prod, *domains)
    if not may_batch:
        fleet.rule("deny", fleet.prod, action="ListTagsForResources")
    since = fleet.cloud.mark()

    results = fleet.client.put(*adopting(*domains)).results()

    assert {it["status"] for it in results.values()} == {"applied"}
    calls = Counter(it.action for it in fleet.calls(fleet.prod, since, service="route53"))
    assert calls.pop("ListTagsForResource", 0) == (0 if may_batch else 12)
    assert calls == {
        "ListHostedZonesByName": 1,
        "GetHostedZone": 12,
        "ListResourceRecordSets": 12,
        "ListTagsForResources": 2 if may_batch else 1,
    }
    for it in zones:
        kept = stored(fleet, it.domain)
        assert (kept["id"], kept["tags"]) == (it.id, {"of": it.domain})
        assert kept["name_servers"] == it.name_servers()
    fleet.assert_converged(*adopting(*domains))


@pytest.mark.usefixtures("one_at_a_time")
def test_a_zone_that_is_made_or_replaced_after_the_listing_is_found_and_not_made_twice(fleet):
    domains = ["a.example", "made.example", "replaced.example"]
    existing(fleet.prod, "a.example")
    old = Hosted.create(fleet.prod, "replaced.example")

    with fleet.rule("hold_before", fleet.prod, action="ListResourceRecordSets", times=1) as held:
        sent = fleet.client.put(*adopting(*domains))
        assert old.id not in held.wait().key, "the first zone is to run first"
        fleet.prod.route53.delete_hosted_zone(Id=old.id)
        new = existing(fleet.prod, *domains[1:])

    assert {it["status"] for it in sent.results().values()} == {"applied"}
    assert sorted(fleet.prod.zones()) == domains
    assert [stored(fleet, it.domain)["id"] for it in new] == [it.id for it in new]


def test_runs_that_wait_for_the_allowance_share_a_search(fleet):
    fleet.configure(accounts={"prod": {"route53_rate": 2, "max_concurrent_runs": 4}})
    fleet.up()
    existing(fleet.prod, "taken.example")
    domains = [f"zone{n}.example" for n in range(7)] + ["taken.example"]
    since = fleet.cloud.mark()

    results = fleet.client.put(*map(zone, domains)).results()

    assert Counter(it["status"] for it in results.values()) == {"applied": 7, "failed": 1}
    assert len(fleet.calls(fleet.prod, since, action="ListHostedZonesByName")) < len(domains)
    assert sorted(fleet.prod.zones()) == sorted(domains)


@pytest.mark.usefixtures("one_at_a_time")
def test_a_later_event_sees_that_a_zone_has_got_a_namesake(fleet):
    existing(fleet.prod, "a.example", "b.example")
    applies(fleet, *adopting("a.example"))
    existing(fleet.prod, "b.example")

    result = fleet.client.put(*adopting("b.example")).result()

    assert (result["reason"], "several zones" in result["message"]) == ("already_exists", True)


@pytest.mark.usefixtures("one_at_a_time")
def test_the_end_of_a_page_hides_neither_a_zone_nor_its_namesake(fleet):
    for number in range(99):
        Hosted.create(fleet.prod, f"a{number:02}.example")
    *_, last = existing(fleet.prod, "b.example", "b.example", "c.example")

    results = fleet.client.put(*adopting("a00.example", "b.example", "c.example")).results()

    assert [results[it]["status"] for it in sorted(results)] == ["applied", "failed", "applied"]
    assert (len(fleet.prod.zones()), stored(fleet, "c.example")["id"]) == (102, last.id)
