"""Adopting existing zones, and forgetting them."""

import json

import pytest
import yaml

from harness import octodns
from harness.hosted import ADDRESS, Hosted, alias_to, rrset, with_hosts
from harness.network import Vpc
from harness.resources import record, zone
from harness.results import applies
from scenarios.checks import changes, verdict

ZONES = octodns.real_zones()
WRITES = "Change.*|Create.*|Delete.*|Update.*|Associate.*|Disassociate.*"

# Spelt as another tool might have, which is often not as tfleet would.
EVERY_TYPE = [
    rrset("www", "A", "192.0.2.2", ADDRESS, TTL=0),
    rrset("www", "AAAA", "2001:0DB8:0:0:0:0:0:1"),
    rrset("www", "HTTPS", "1 . port=8443 alpn=h3,h2"),
    rrset("@", "CAA", '0 issue "ca.example.net"'),
    rrset("@", "MX", "10 MX.example.net", "20 mx2.example.net."),
    rrset("@", "SPF", '"v=spf1 -all"'),
    rrset("@", "TXT", '"no"', '"010"', '"${a} %{b}"', r'"\"caf\303\251\" \\"'),
    rrset("key", "TXT", f'"{"k" * 200}" "{"k" * 200}"'),
    rrset("*", "CNAME", "www.example.org"),
    rrset("sub", "NS", "ns1.example.net."),
    rrset("sub", "DS", f"123 13 2 {'AB' * 32}"),
    rrset("0/25", "PTR", "host.example.org."),
    rrset("sip", "NAPTR", r'100 50 "u" "E2U+sip" "!^(.*)$!sip:\\1@example.org!" .'),
    rrset("_sip._tcp", "SRV", "0 5 5060 sip.example.org."),
    rrset("_dns", "SVCB", '1 dns.example.org alpn="dot"'),
    rrset("_443._tcp", "TLSA", f"3 1 1 {'cd' * 32}"),
    rrset("xn--bcher-kva", "SSHFP", f"4 2 {'EF' * 32}"),
    rrset("cdn", "A", AliasTarget=alias_to("d1.cloudfront.example.", "Z2FDTNDATAQYW2")),
]
EVERY_POLICY = [
    rrset("weighted", "A", ADDRESS, SetIdentifier="Blue_1", Weight=0),
    rrset("weighted", "A", ADDRESS, SetIdentifier="blue 1", Weight=255),
    rrset("latency", "A", ADDRESS, SetIdentifier="london", Region="eu-west-2"),
    rrset("geo", "A", ADDRESS, SetIdentifier="rest", GeoLocation={"CountryCode": "*"}),
    rrset("geo", "A", ADDRESS, SetIdentifier="eu", GeoLocation={"ContinentCode": "EU"}),
    rrset(
        "geo",
        "A",
        ADDRESS,
        SetIdentifier="wa",
        GeoLocation={"CountryCode": "US", "SubdivisionCode": "WA"},
    ),
    rrset("multi", "A", ADDRESS, SetIdentifier="1", MultiValueAnswer=True),
    rrset("failover", "A", ADDRESS, SetIdentifier="spare", Failover="SECONDARY"),
]


def test_a_zone_of_every_type_and_policy_exports_adopts_and_plans_empty(sandbox):
    route53, out = sandbox.prod.route53, sandbox.folder / "zones"
    comment = {"HostedZoneConfig": {"Comment": "the DNS team's"}}
    hosted = Hosted.create(sandbox.prod, "example.org", *EVERY_TYPE, *EVERY_POLICY, **comment)
    check = route53.create_health_check(
        CallerReference="theirs",
        HealthCheckConfig={"Type": "TCP", "IPAddress": ADDRESS, "Port": 25},
    )
    primary = {
        "SetIdentifier": "main",
        "Failover": "PRIMARY",
        "HealthCheckId": check["HealthCheck"]["Id"],
    }
    hosted.change(
        ("CREATE", rrset("failover", "A", ADDRESS, **primary)),
        ("CREATE", rrset("@", "A", AliasTarget=alias_to("weighted.example.org.", hosted.id))),
    )
    route53.change_tags_for_resource(
        ResourceType="hostedzone", ResourceId=hosted.id, AddTags=[{"Key": "team", "Value": "dns"}]
    )
    imports, since = {"import": 1 + len(hosted.sets())}, sandbox.cloud.mark()

    exported = sandbox.tfleet("export", "--account", "prod", "--out", out)
    planned = sandbox.tfleet("run", out, "--json", "--dry-run")
    adopted = sandbox.tfleet("run", out, "--json")
    again = sandbox.tfleet("run", out, "--json", "--dry-run")

    assert (exported.code, "warning" in exported.stderr) == (0, False), exported
    assert hosted.id not in (out / "example.org.yaml").read_text()
    assert (planned.result["status"], changes(planned.result)) == ("planned", imports)
    assert (adopted.result["status"], changes(adopted.result)) == ("applied", imports)
    assert (again.code, again.result["resources"], again.result.get("undeclared")) == (0, [], None)
    assert sandbox.calls(sandbox.prod, since, service="route53", action=WRITES) == []

    listing = sandbox.folder / "listing.json"
    listing.write_text(json.dumps(hosted.listing()))
    converted = sandbox.tfleet("convert", listing, "--account", "prod", "--adopt")
    assert converted.stdout == (out / "example.org.yaml").read_text()


@pytest.mark.skipif(not ZONES, reason="TFLEET_TEST_ZONES does not name a folder of octoDNS files")
def test_a_real_zone_that_octodns_loaded_is_adopted_from_its_own_file(sandbox):
    file = ZONES[-3:][0]
    octodns.sync(sandbox.prod, file)
    sandbox.configure(accounts={"prod": {"route53_rate": 1000}})

    planned = sandbox.tfleet("run", file, "--account", "prod", "--adopt", "--dry-run", "--json")

    assert changes(planned.result) == {"import": 1 + len(sandbox.prod.records(file.stem))}


def test_export_names_what_it_leaves_out_and_a_zone_that_is_absent(sandbox):
    near = {"SetIdentifier": "x", "GeoProximityLocation": {"AWSRegion": "eu-west-2"}}
    Hosted.create(
        sandbox.prod, "example.org", rrset("a", "A", ADDRESS), rrset("b", "A", ADDRESS, **near)
    )
    Hosted.create(sandbox.prod, "example.net")

    exported = sandbox.tfleet("export", "--account", "prod", "Example.org.")
    absent = sandbox.tfleet("export", "--account", "prod", "example.com")

    assert yaml.safe_load(exported.stdout) == zone(
        "example.org", record("a", "A", ADDRESS), adopt=True
    )
    for text in (exported.stdout, exported.stderr):
        assert "left out: b.example.org. A x: geoproximity" in text
    assert (absent.code, absent.stdout) == (2, "")


def test_a_public_and_a_private_zone_of_one_domain_are_adopted_separately(sandbox):
    vpcs = [Vpc.create(sandbox.prod, f"10.{n}.0.0/16", zones="") for n in range(2)]
    public = Hosted.create(sandbox.prod, "example.org", rrset("www", "A", ADDRESS))
    private = Hosted.create(
        sandbox.prod, "example.org", rrset("www", "A", "10.0.0.1"), VPC=vpcs[0].for_route53
    )
    sandbox.prod.route53.associate_vpc_with_hosted_zone(
        HostedZoneId=private.id, VPC=vpcs[1].for_route53
    )

    declared = list(yaml.safe_load_all(sandbox.tfleet("export", "--account", "prod").stdout))
    adopted = sandbox.run(*declared)

    assert {vpc["id"] for vpc in declared[1]["spec"]["vpcs"]} == {vpc.id for vpc in vpcs}
    assert {
        line["stack"]: (line["outputs"]["zone_id"], changes(line)) for line in adopted.lines
    } == {
        "route53/example.org": (public.id, {"import": 2}),
        f"route53/example.org.private-{private.id.lower()}": (private.id, {"import": 2}),
    }
    sandbox.assert_converged(*declared)


@pytest.mark.slow
def test_undeclared_records_are_reported_and_removed_only_when_asked(sandbox):
    hosted, records = with_hosts(sandbox.prod, "example.org", 2)
    keeping = zone("example.org", records[0], adopt=True)
    strict = zone("example.org", records[0], adopt=True, undeclared="delete")

    [undeclared] = sandbox.run(keeping).result["undeclared"]
    held = sandbox.run(strict)

    assert "host1" in undeclared
    assert (held.code, len(hosted.sets())) == (3, 2)

    removed = sandbox.run(strict, flags=["--allow-deletion"])

    assert (removed.result["status"], removed.result["changes"]["delete"]) == ("applied", 1)
    assert [each["Name"] for each in hosted.sets()] == ["host0.example.org."]
    sandbox.assert_converged(strict)


def test_a_forgotten_zone_stays_in_aws_and_is_no_longer_managed(fleet):
    hosted, records = with_hosts(fleet.prod, "example.org", 2)
    fleet.set_deletion("allow")
    fleet.up()
    fleet.client.put(zone("example.org", *records, adopt=True)).result()
    before = hosted.sets()

    forgotten = fleet.tfleet(
        "delete", "route53_zone", "example.org", "--account", "prod", "--forget", "--json"
    )

    assert (forgotten.code, forgotten.result["changes"]["delete"]) == (0, 0), forgotten
    assert fleet.state(fleet.prod, "route53/example.org")["resources"] == []
    assert hosted.sets() == before
    assert verdict(fleet.client.put(zone("example.org")).result()) == ("failed", "already_exists")
    assert fleet.prod.zones() == ["example.org"]


def test_a_forgotten_record_stays_in_a_zone_that_deletes_what_is_undeclared(fleet):
    hosted, [host] = with_hosts(fleet.prod, "example.org", 1)
    strict = zone("example.org", adopt=True, undeclared="delete")
    spec = host | {"zone": "example.org", "adopt": True}
    owned = {"kind": "route53_record", "name": "host", "account": "prod", "spec": spec}
    forget = ["delete", "route53_record", "host", "--account", "prod", "--forget", "--json"]
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, strict, owned | {"protect": True})
    before = hosted.sets()

    assert fleet.tfleet(*forget).result["reason"] == "protected"
    rival = fleet.client.put(owned | {"name": "rival"}).result()
    assert verdict(rival) == ("blocked", "protected")
    fleet.client.delete("route53_record", "rival", "prod").result()
    fleet.client.put(owned).result()
    assert fleet.tfleet(*forget).result["message"] == "no longer managed, and left in AWS"

    assert fleet.client.put(strict).result()["status"] == "unchanged"
    assert fleet.tfleet("reconcile", "prod", "--repair").code == 0
    assert hosted.sets() == before


def test_a_version_that_waits_makes_no_record_undeclared(fleet):
    hosted, [first, second] = with_hosts(fleet.prod, "example.org", 2)
    strict = zone("example.org", first, adopt=True, undeclared="delete")
    later = {"depends_on": [{"iam_group": "later"}]}
    spec = second | {"zone": "example.org", "adopt": True}
    owned = {"kind": "route53_record", "name": "host", "account": "prod", "spec": spec}
    fleet.set_deletion("allow")
    fleet.up()

    assert fleet.client.put(strict, owned | later).result()["status"] == "waiting"
    hosted.change(("CREATE", rrset("fix", "A", "192.0.2.9")))
    lenient = zone("example.org", first, adopt=True)
    assert fleet.client.put(lenient | later).result()["status"] == "waiting"

    assert len(hosted.sets()) == 3
