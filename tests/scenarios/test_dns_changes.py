"""Changes to zones that tfleet has."""

from harness.hosted import ADDRESS, Hosted, rrset, with_hosts
from harness.network import Vpc
from harness.resources import record, zone
from harness.results import applies, assert_nothing_to_do
from scenarios.checks import changes, verdict

BATCH = "ChangeResourceRecordSets"


def test_routed_records_health_checks_and_long_texts_reach_a_new_private_zone(sandbox):
    vpcs = [Vpc.create(sandbox.prod, f"10.{n}.0.0/16", zones="") for n in range(2)]
    public = Hosted.create(sandbox.prod, "example.org")
    check = {"type": "HTTPS", "fqdn": "main.example.net", "resource_path": "/healthz"}
    policies = {
        "Weight": ({"weight": 0}, 0),
        "Region": ({"region": "eu-west-2"}, "eu-west-2"),
        "GeoLocation": ({"geolocation": {"country": "gb"}}, {"CountryCode": "GB"}),
        "Failover": ({"failover": "primary", "health_check": check}, "PRIMARY"),
        "MultiValueAnswer": ({"multivalue": True}, True),
    }
    k = "k" * 254
    texts = {
        f'{k}"': f'"{k}\\""',
        f"{k}k\\": f'"{k}k" "\\\\"',
        f"{k}é": f'"{k}" "\\303\\251"',
        "k" * 3953: " ".join([f'"{k}k"'] * 15 + [f'"{"k" * 128}"']),
    }
    declared = zone(
        "internal.example.org",
        *(
            record(name, "A", ADDRESS, set_identifier="a", **ours)
            for name, (ours, _) in policies.items()
        ),
        record("text", "TXT", *texts),
        domain="example.org",
        vpcs=[{"id": vpc.id} for vpc in vpcs],
    )

    result = sandbox.run(declared, timeout=300).result

    assert result["status"] == "applied", result
    private = Hosted(sandbox.prod, "example.org", result["outputs"]["zone_id"])
    sets = {each["Name"].split(".")[0]: each for each in private.sets()}
    assert {name: sets[name.lower()][name] for name in policies} == {
        name: theirs for name, (_, theirs) in policies.items()
    }
    assert private.answers("text") == {"TXT": sorted(texts.values())}
    [made] = sandbox.prod.route53.list_health_checks()["HealthChecks"]
    assert (made["Id"], made["HealthCheckConfig"]["Port"]) == (
        sets["failover"]["HealthCheckId"],
        443,
    )
    associated = sandbox.prod.route53.get_hosted_zone(Id=private.id)["VPCs"]
    assert {vpc["VPCId"] for vpc in associated} == {vpc.id for vpc in vpcs}
    assert public.sets() == []
    sandbox.assert_converged(declared)


def test_a_name_changes_its_type_or_policy_in_one_batch(fleet):
    address = rrset("www", "A", ADDRESS), record("www", "A", ADDRESS)
    cname = rrset("www", "CNAME", "example.net."), record("www", "CNAME", "example.net.")
    weighted = record("www", "A", "192.0.2.2", set_identifier="blue", weight=1)
    swaps = {
        "a.example": (address, cname[1]),
        "b.example": (cname, address[1]),
        "c.example": (address, weighted),
    }
    hosted = {name: Hosted.create(fleet.prod, name, old[0]) for name, (old, _) in swaps.items()}
    fleet.configure(accounts={"prod": {"deletion": "allow", "max_concurrent_runs": 3}})
    fleet.up()
    fleet.client.put(
        *(zone(name, old[1], adopt=True) for name, (old, _) in swaps.items())
    ).results()
    wanted = [zone(name, new, adopt=True) for name, (_, new) in swaps.items()]
    since = fleet.cloud.mark()

    statuses = fleet.client.put(*wanted).statuses()

    assert set(statuses.values()) == {"applied"}
    for name, (_, new) in swaps.items():
        assert hosted[name].answers("www") == {new["type"]: new["values"]}
        batches = fleet.calls(fleet.prod, since, action=BATCH, key=f".*{hosted[name].id}.*")
        assert [batch.status for batch in batches] == [200], name
    assert_nothing_to_do(fleet, *wanted)


def test_a_large_change_is_held_even_where_deletion_is_allowed(fleet):
    hosted, records = with_hosts(fleet.prod, "example.org", 10)
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, zone("example.org", *records, adopt=True))
    truncated = zone("example.org", record("host0", "A", "192.0.2.9"), *records[1:8], adopt=True)
    since = fleet.cloud.mark()

    sent = fleet.client.put(truncated)

    assert verdict(sent.result()) == ("awaiting_approval", "large_change")
    assert fleet.calls(fleet.prod, since, action=BATCH) == []
    assert fleet.tfleet("approve", sent.result()["plan_id"]).code == 0
    assert changes(sent.result(final=True)) == {"update": 1, "delete": 2}
    assert len(hosted.sets()) == 8
    assert_nothing_to_do(fleet, truncated)


def test_a_whole_zone_is_checked_by_listing_it(fleet):
    hosted, records = with_hosts(fleet.prod, "example.org", 40)
    hosted.change(*(("CREATE", rrset(f"other{n}", "A", ADDRESS)) for n in range(600)))
    declared = zone("example.org", *records, adopt=True)
    fleet.configure(accounts={"prod": {"route53_rate": 1000}})
    fleet.up()
    applies(fleet, declared)
    since = fleet.cloud.mark()

    clean = fleet.client.put(declared).result()

    assert (clean["status"], len(clean["undeclared"])) == ("unchanged", 600)
    assert len(fleet.calls(fleet.prod, since, service="route53")) <= 10

    hosted.change(
        ("UPSERT", rrset("host7", "A", "192.0.2.66")), ("DELETE", rrset("host8", "A", ADDRESS))
    )
    since = fleet.cloud.mark()

    repaired = applies(fleet, declared)

    assert changes(repaired) == {"update": 1, "create": 1}
    assert len(fleet.calls(fleet.prod, since, service="route53")) <= 12
    assert hosted.answers("host7") == hosted.answers("host8") == {"A": [ADDRESS]}


def test_two_workers_share_one_account_s_rate_limit(fleet):
    rate, burst_seconds = 4, 5
    check = {"type": "HTTP", "fqdn": "a.example.net"}
    records = [record(f"host{n}", "A", ADDRESS, health_check=check) for n in range(15)]
    zones = [zone(name, *records) for name in ("a.example", "b.example")]
    fleet.configure(accounts={"prod": {"route53_rate": rate}}, worker={"concurrency": 1})
    fleet.up(workers=2)
    since = fleet.cloud.mark()

    # Neither worker gets far before the other has started, so their calls compete.
    with fleet.rule("hold_before", fleet.prod, action="CreateHostedZone") as held:
        sent = fleet.client.put(*zones)
        fleet.client.wait_until(lambda: len(held.caught()) == 2, "both runs")

    assert set(sent.statuses().values()) == {"applied"}
    calls = fleet.calls(fleet.prod, since, service="route53")
    # A slow machine only spreads the calls out, so it cannot break this bound.
    allowed = rate * (calls[-1].time - calls[0].time + burst_seconds + 1)
    assert 36 <= len(calls) <= allowed


def test_a_health_check_is_changed_in_place(sandbox):
    def checking(port):
        check = {"type": "TCP", "fqdn": "www.example.net", "port": port}
        www = record("www", "A", "192.0.2.1", set_identifier="a", weight=1, health_check=check)
        return zone("example.org", www)

    assert sandbox.run(checking(80)).code == 0

    changed = sandbox.run(checking(81)).result

    assert [it["action"] for it in changed["resources"]] == ["update"]
    [check] = sandbox.prod.route53.list_health_checks()["HealthChecks"]
    assert check["HealthCheckConfig"]["Port"] == 81
