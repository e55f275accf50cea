"""Route 53. The provider sleeps 15 s after each write, so each test does much at once."""

import pytest

from harness.resources import record, zone
from scenarios.checks import changes, verdict

pytestmark = pytest.mark.slow

# A record, and what Route 53 must then hold for it.
EVERY_TYPE = [
    (record("www", "A", "192.0.2.1", "192.0.2.2"), ["192.0.2.1", "192.0.2.2"]),
    (record("www", "AAAA", "2001:db8::1"), ["2001:db8::1"]),
    (record("@", "CAA", '0 issue "ca.example.net"'), ['0 issue "ca.example.net"']),
    (record("blog", "CNAME", "www.example.org."), ["www.example.org."]),
    (record("@", "MX", "10 mx.example.org."), ["10 mx.example.org."]),
    (record("sub", "NS", "ns1.example.net."), ["ns1.example.net."]),
    (record("1", "PTR", "host.example.org."), ["host.example.org."]),
    (record("_sip._tcp", "SRV", "0 5 5060 sip.example.org."), ["0 5 5060 sip.example.org."]),
    (record("*", "A", "192.0.2.3"), ["192.0.2.3"]),
    (record("long", "TXT", "k" * 300), [f'"{"k" * 255}" "{"k" * 45}"']),
    (record("quoted", "TXT", 'say "hi"; bye'), [r'"say \"hi\"; bye"']),
    (record("template", "TXT", "${path.cwd} %{if x} $${y}"), ['"${path.cwd} %{if x} $${y}"']),
    (record("@", "A", alias={"name": "www.example.org."}), []),
]


def test_every_type_of_record_reaches_route53_as_written(sandbox):
    declared = zone("example.org", *(record for record, _ in EVERY_TYPE))

    outcome = sandbox.run(declared, timeout=240)

    assert (outcome.code, changes(outcome.result)) == (0, {"create": 1 + len(EVERY_TYPE)})
    assert sandbox.prod.values("example.org") == {
        (f"{record['name']}.example.org".removeprefix("@."), record["type"]): values
        for record, values in EVERY_TYPE
    }
    alias = sandbox.prod.records("example.org")["example.org", "A"]["AliasTarget"]
    assert alias["DNSName"].rstrip(".") == "www.example.org"
    assert outcome.result["outputs"]["zone_id"] == sandbox.prod.zone_id("example.org")
    assert len(outcome.result["outputs"]["name_servers"]) == 4
    sandbox.assert_converged(declared)


def test_an_existing_zone_is_adopted_only_when_asked(sandbox):
    records = existing_zone(sandbox.prod, hosts=2)

    refused = sandbox.run(zone("example.org", *records))
    adopted = sandbox.run(zone("example.org", *records, adopt=True))

    assert verdict(refused.result) == ("failed", "already_exists")
    assert changes(adopted.result) == {"import": 3}
    assert sandbox.prod.zones() == ["example.org"]
    sandbox.assert_converged(zone("example.org", *records, adopt=True))


def test_changing_one_record_reads_no_other(fleet):
    records = existing_zone(fleet.prod, hosts=30)
    fleet.up()
    fleet.client.put(zone("example.org", *records, adopt=True)).result()
    changed = zone("example.org", record("host0", "A", "192.0.2.99"), *records[1:], adopt=True)
    since = fleet.cloud.mark()

    result = fleet.client.put(changed).result()

    assert (changes(result), result["targeted"]) == ({"update": 1}, True)
    assert len(fleet.calls(fleet.prod, since)) <= 20
    assert result["outputs"]["zone_id"] == fleet.prod.zone_id("example.org")
    assert fleet.prod.values("example.org")["host0.example.org", "A"] == ["192.0.2.99"]
    fleet.assert_converged(changed)


def test_taking_an_accounts_last_zone_away_still_makes_a_run_there(fleet):
    fleet.set_deletion("allow")
    fleet.up()
    records = existing_zone(fleet.prod, hosts=1)
    fleet.client.put(zone("example.org", *records, adopt=True)).result()

    result = fleet.client.delete("route53_zone", "example.org", "prod").result()

    assert (result["status"], changes(result)) == ("applied", {"delete": 2})
    assert fleet.prod.zones() == []
    assert fleet.state(fleet.prod, "route53/example.org")["resources"] == []


def existing_zone(account, hosts):
    """Makes example.org directly, which avoids the provider's sleep, and returns its records."""
    created = account.route53.create_hosted_zone(Name="example.org", CallerReference="by hand")
    for number in range(hosts):
        record_set = {
            "Name": f"host{number}.example.org.",
            "Type": "A",
            "TTL": 300,
            "ResourceRecords": [{"Value": "192.0.2.1"}],
        }
        account.route53.change_resource_record_sets(
            HostedZoneId=created["HostedZone"]["Id"],
            ChangeBatch={"Changes": [{"Action": "CREATE", "ResourceRecordSet": record_set}]},
        )
    return [record(f"host{number}", "A", "192.0.2.1") for number in range(hosts)]
