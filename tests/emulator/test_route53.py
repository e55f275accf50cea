"""The DNS scenarios could not fail if the emulator took what Route 53 refuses."""

import pytest

from emulator.extension.route53_account import Bucket
from emulator.refusals import refused
from harness.hosted import Hosted, alias_to, rrset

WWW = rrset("www", "A", "192.0.2.1")
CNAME = rrset("www", "CNAME", "example.net.")
BLUE = rrset("pool", "A", "192.0.2.1", SetIdentifier="blue", Failover="PRIMARY")

REFUSED = {
    "a CNAME beside other data": ("UPSERT", CNAME),
    "a CNAME at the apex": ("CREATE", CNAME | {"Name": "@"}),
    "creating what exists": ("CREATE", WWW | {"Name": "WWW"}),
    "deleting what does not": ("DELETE", WWW | {"Name": "other"}),
    "deleting with another TTL": ("DELETE", WWW | {"TTL": 60}),
    "a simple set among routed ones": ("UPSERT", WWW | {"Name": "pool"}),
    "two policies": ("CREATE", rrset("pool", "A", "192.0.2.2", SetIdentifier="x", Weight=1)),
    "two primaries": ("CREATE", BLUE | {"SetIdentifier": "green"}),
    "a name outside the zone": ("CREATE", WWW | {"Name": "notexample.org."}),
    "a DS at the apex": ("CREATE", rrset("@", "DS", "1 13 2 00ab")),
    "an unquoted text": ("CREATE", rrset("t", "TXT", "bare")),
    "a long string": ("CREATE", rrset("t", "TXT", f'"{"k" * 256}"')),
}


@pytest.mark.parametrize("change", REFUSED.values(), ids=REFUSED)
def test_one_bad_change_undoes_its_batch(sandbox, change):
    zone = Hosted.create(sandbox.prod, "example.org", WWW, BLUE)
    before = zone.sets()

    with refused("InvalidChangeBatch"):
        zone.change(("CREATE", rrset("fine", "A", "192.0.2.9")), change)

    assert zone.sets() == before


def test_one_batch_swaps_a_type_and_an_alias_needs_its_target(sandbox):
    zone = Hosted.create(sandbox.prod, "example.org", WWW)

    zone.change(("DELETE", WWW), ("CREATE", CNAME))

    assert zone.answers("www") == {"CNAME": ["example.net."]}
    with refused("InvalidChangeBatch"):
        zone.change(("CREATE", rrset("@", "A", AliasTarget=alias_to("www.example.org", zone.id))))


def test_a_page_can_end_among_the_sets_of_one_name(sandbox):
    policies = [
        {"Weight": 0},
        {"Region": "eu-west-2"},
        {"GeoLocation": {"CountryCode": "US", "SubdivisionCode": "WA"}},
        {"Failover": "SECONDARY"},
    ]
    many = [
        WWW | {"Name": f"w{n // 70}", "SetIdentifier": f"{n:03}", "MultiValueAnswer": True}
        for n in range(350)
    ]
    routed = [WWW | {"Name": f"x{n}", "SetIdentifier": "a", **p} for n, p in enumerate(policies)]
    zone = Hosted.create(sandbox.prod, "example.org", *reversed(many), *routed)

    assert zone.sets() == [s | {"Name": f"{s['Name']}.example.org."} for s in many + routed]
    assert len(sandbox.calls(action="ListResourceRecordSets")) == 2


def test_names_are_listed_with_octal_escapes(sandbox):
    zone = Hosted.create(sandbox.prod, "example.org", WWW | {"Name": "*.A/b"})
    assert [each["Name"] for each in zone.sets()] == [r"\052.a\057b.example.org."]


def test_no_two_zones_have_the_same_name_servers(sandbox):
    first, second = (Hosted.create(sandbox.prod, "example.org") for _ in range(2))
    assert first.name_servers() != second.name_servers()


def test_a_health_check_is_listed_as_it_was_made(sandbox):
    route53, config = sandbox.prod.route53, {"Type": "TCP", "IPAddress": "192.0.2.1", "Port": 25}
    made = route53.create_health_check(CallerReference="mine", HealthCheckConfig=config)
    zone = Hosted.create(
        sandbox.prod, "example.org", BLUE | {"HealthCheckId": made["HealthCheck"]["Id"]}
    )

    page = route53.list_health_checks()

    [listed] = page["HealthChecks"]
    assert page["IsTruncated"] is False
    assert (listed["CallerReference"], listed["Id"]) == ("mine", zone.sets()[0]["HealthCheckId"])
    assert listed["HealthCheckConfig"].items() >= config.items()


def test_a_weighted_group_changes_its_ttl_only_in_one_batch(sandbox):
    pair = [WWW | {"SetIdentifier": name, "Weight": 1} for name in "ab"]
    zone, slower = (
        Hosted.create(sandbox.prod, "example.org", *pair),
        [it | {"TTL": 9} for it in pair],
    )

    with refused("InvalidChangeBatch"):
        zone.change(("UPSERT", slower[0]))
    zone.change(*(("UPSERT", it) for it in slower))

    assert [it["TTL"] for it in zone.sets()] == [9, 9]


def test_an_upsert_counts_twice_towards_both_limits_of_a_batch(sandbox):
    zone = Hosted.create(sandbox.prod, "example.org")
    many = [WWW | {"Name": f"n{n}"} for n in range(501)]
    long = [rrset(f"t{n}", "TXT", f'"{"k" * 250}"') for n in range(64)]

    for sets in (many, long):
        with refused("InvalidChangeBatch"):
            zone.change(*(("UPSERT", it) for it in sets))
        zone.change(*(("CREATE", it) for it in sets))


def test_a_bucket_refuses_what_it_has_no_room_for():
    bucket = Bucket(size=1500, per_second=0)
    assert [bucket.take(count) for count in (1000, 1000, 500, 1)] == [True, False, True, False]


def test_a_held_change_is_pending(sandbox):
    route53 = sandbox.prod.route53

    with sandbox.cloud.pending_changes(sandbox.prod.id):
        change = route53.create_hosted_zone(Name="example.org", CallerReference="a")["ChangeInfo"]
        assert route53.get_change(Id=change["Id"])["ChangeInfo"]["Status"] == "PENDING"

    assert route53.get_change(Id=change["Id"])["ChangeInfo"]["Status"] == "INSYNC"


def test_a_health_check_cannot_gain_an_address(sandbox):
    route53, config = (
        sandbox.prod.route53,
        {"Type": "HTTP", "FullyQualifiedDomainName": "a.example"},
    )
    made = route53.create_health_check(CallerReference="mine", HealthCheckConfig=config)

    with refused("InvalidInput"):
        route53.update_health_check(HealthCheckId=made["HealthCheck"]["Id"], IPAddress="192.0.2.1")
