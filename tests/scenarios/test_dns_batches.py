"""Record sets go to Route 53 in batches, and everything else about an apply still holds."""

import json

import pytest

from harness.hosted import ADDRESS, Hosted, rrset, with_hosts
from harness.plain import Plain
from harness.resources import owned_record, record, zone
from harness.results import actions, applies, assert_nothing_to_do
from harness.waiting import wait_until
from scenarios.checks import changes

BATCH = "ChangeResourceRecordSets"
DOMAIN = "example.org"
STACK = f"route53/{DOMAIN}"
WWW = record("www", "A", ADDRESS)
MOVED = record("www", "A", "192.0.2.2")
LOST_TARGET = record("bad", "A", alias={"name": "nowhere"})


def hosts(count, address=ADDRESS):
    return [record(f"host{n}", "A", address) for n in range(count)]


def stored_records(sandbox):
    resources = sandbox.state(sandbox.prod, STACK)["resources"]
    return sum(it["type"] == "aws_route53_record" for it in resources)


def pair(**fields):
    return [
        record("www", "A", ADDRESS, set_identifier=label, **{k: v[n] for k, v in fields.items()})
        for n, label in enumerate("ab")
    ]


def test_a_large_zone_loads_within_the_allowance_and_one_record_costs_a_few_calls(fleet):
    fleet.up()
    with fleet.cloud.route53_limits(fleet.prod.id):
        assert changes(applies(fleet, zone(DOMAIN, *hosts(1200), WWW))) == {"create": 1202}
        since = fleet.cloud.mark()
        assert changes(applies(fleet, zone(DOMAIN, *hosts(1200), MOVED))) == {"update": 1}

    assert len(fleet.calls(fleet.prod, since, service="route53")) <= 6
    assert {call.status for call in fleet.calls(fleet.prod, service="route53")} <= {200, 201}
    assert len(fleet.calls(fleet.prod, action=BATCH)) == 3
    assert len(Hosted.find(fleet.prod, DOMAIN).sets()) == stored_records(fleet) == 1201


def test_a_resource_is_atomic_and_its_bad_record_fails_no_other(fleet):
    fleet.up()
    applies(fleet, zone(DOMAIN, WWW))
    others = [owned_record(it["name"], it) for it in hosts(5)]

    result = fleet.client.put(zone(DOMAIN, MOVED, LOST_TARGET), *others).result()

    assert (result["status"], changes(result)) == ("failed", {"create": 5})
    assert "nowhere.example.org" in result["message"]
    assert Hosted.find(fleet.prod, DOMAIN).answers("www") == {"A": [ADDRESS]}
    applies(fleet, owned_record("late", record("late", "A", ADDRESS)))
    assert changes(applies(fleet, zone(DOMAIN, MOVED))) == {"update": 1}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (pair(failover=["primary", "secondary"]), pair(failover=["secondary", "primary"])),
        (pair(weight=[1, 2], ttl=[60, 60]), pair(weight=[1, 2], ttl=[5, 5])),
    ],
    ids=["roles", "ttl"],
)
def test_the_sets_of_a_group_change_in_one_batch(sandbox, before, after):
    sandbox.run(zone(DOMAIN, *before))
    since = sandbox.cloud.mark()

    assert changes(sandbox.run(zone(DOMAIN, *after)).result) == {"update": 2}

    assert [call.status for call in sandbox.calls(sandbox.prod, since, action=BATCH)] == [200]


def test_a_pending_change_is_not_applied_yet_and_takes_no_slot(fleet):
    fleet.configure(worker={"concurrency": 1})
    fleet.up()

    with fleet.cloud.pending_changes(fleet.prod.id):
        sent = fleet.client.put(zone(DOMAIN, WWW))
        wait_until(lambda: fleet.calls(fleet.prod, action="GetChange"), "the wait to begin")
        applies(fleet, zone("example.net", WWW, account="dev"))
        held_until = fleet.cloud.mark()

    assert sent.result()["status"] == "applied"
    assert fleet.calls(fleet.prod, held_until, action="GetChange")
    assert len({call.key for call in fleet.calls(fleet.prod, action="GetChange")}) == 1


@pytest.mark.parametrize("action", ["CreateHostedZone", "CreateHealthCheck", BATCH, "GetChange"])
def test_a_worker_that_dies_with_the_answer_on_its_way_makes_nothing_twice(fleet, action):
    checked = WWW | {"health_check": {"type": "HTTP", "fqdn": "a.example.net"}}
    declared = zone(DOMAIN, checked, *hosts(3))
    fleet.configure(worker={"lease": "2s"})
    [worker] = fleet.up()

    with fleet.rule("hold_after", fleet.prod, action=action, times=1) as held:
        sent = fleet.client.put(declared)
        held.wait()
        worker.kill()
    fleet.worker()

    assert sent.result()["status"] == ("unchanged" if action == "GetChange" else "applied")
    assert (fleet.prod.zones(), stored_records(fleet)) == ([DOMAIN], 4)
    assert len(fleet.prod.route53.list_health_checks()["HealthChecks"]) == 1
    assert_nothing_to_do(fleet, declared)


@pytest.mark.parametrize(
    "records", [[WWW, *hosts(1)], [MOVED], []], ids=["creation", "update", "deletion"]
)
def test_a_batch_whose_answer_is_lost_is_waited_for_all_the_same(fleet, records):
    fleet.set_deletion("allow")
    fleet.configure(worker={"lease": "2s"})
    [worker] = fleet.up()
    applies(fleet, zone(DOMAIN, WWW))
    hosted = Hosted.find(fleet.prod, DOMAIN)

    with fleet.cloud.pending_changes(fleet.prod.id):
        with fleet.rule("hold_after", fleet.prod, action=BATCH, times=1) as held:
            sent = fleet.client.put(zone(DOMAIN, *records))
            held.wait()
            worker.kill()
        before, since = hosted.listing(), fleet.cloud.mark()
        fleet.worker()
        wait_until(lambda: fleet.calls(fleet.prod, since, action="GetChange"), "the wait to begin")
        held_until = fleet.cloud.mark()

    assert sent.result()["status"] in ("applied", "unchanged")
    assert fleet.calls(fleet.prod, held_until, action="GetChange")
    assert (hosted.listing(), stored_records(fleet)) == (before, len(records))
    assert_nothing_to_do(fleet, zone(DOMAIN, *records))
    applies(fleet, zone(DOMAIN, *hosts(2)))
    assert len(fleet.calls(fleet.prod, since, action=BATCH)) == 2


def test_a_role_that_may_not_write_the_soa_record_still_gets_its_result(fleet):
    fleet.configure(worker={"lease": "2s"})
    [worker] = fleet.up()

    with fleet.rule("hold_after", fleet.prod, action=BATCH, times=1) as held:
        sent = fleet.client.put(zone(DOMAIN, WWW))
        held.wait()
        worker.kill()
    with fleet.rule("deny", fleet.prod, action=BATCH):
        fleet.worker()
        assert sent.result()["status"] == "applied"

    assert fleet.logs("cannot wait for a change that had no answer")


def test_a_cancelled_run_sends_no_further_batch_and_loses_track_of_none(fleet):
    fleet.up()

    with fleet.rule("hold_after", fleet.prod, action=BATCH) as held:
        sent = fleet.client.put(zone(DOMAIN, *hosts(1100)))
        held.wait()
        assert fleet.tfleet("cancel", f"prod/{STACK}").code == 0
        assert sent.result()["status"] == "cancelled"

    assert len(Hosted.find(fleet.prod, DOMAIN).sets()) == 1000
    assert changes(applies(fleet, zone(DOMAIN, *hosts(1100))))["create"] == 100
    assert stored_records(fleet) == 1100


def test_throttling_only_slows_a_batch(sandbox):
    sandbox.rule("throttle", sandbox.prod, action=BATCH, times=3)

    assert sandbox.run(zone(DOMAIN, WWW)).result["attempts"] == 1
    assert Hosted.find(sandbox.prod, DOMAIN).answers("www") == {"A": [ADDRESS]}


@pytest.mark.parametrize("batches", [True, False])
def test_a_zone_with_a_reusable_delegation_set_is_only_imported(sandbox, batches):
    made = sandbox.prod.route53.create_reusable_delegation_set(CallerReference="ours")
    Hosted.create(
        sandbox.prod,
        DOMAIN,
        rrset("www", "A", ADDRESS),
        DelegationSetId=made["DelegationSet"]["Id"],
    )
    sandbox.configure(terraform={"route53_batches": batches})

    result = sandbox.run(zone(DOMAIN, WWW, adopt=True), flags=["--approve"]).result

    assert changes(result) == {"import": 2}


@pytest.mark.parametrize("batches", [True, False])
def test_a_refused_deletion_fails_and_stays_in_the_state(fleet, batches):
    hosted, records = with_hosts(fleet.prod, DOMAIN, 2)
    fleet.set_deletion("allow")
    fleet.configure(terraform={"route53_batches": batches}, worker={"max_attempts": 1})
    fleet.up()
    applies(fleet, zone(DOMAIN, *records, adopt=True))

    with fleet.rule("hold_before", fleet.prod, action=BATCH, times=1) as held:
        sent = fleet.client.put(zone(DOMAIN, records[0], adopt=True))
        held.wait()
        hosted.change(("UPSERT", rrset("host1", "A", "192.0.2.66")))

    assert (sent.result()["status"], changes(sent.result())) == ("failed", {})
    assert len(hosted.sets()) == stored_records(fleet) == 2


def test_a_health_check_outlives_its_record_s_use_of_it(sandbox):
    def checked(**check):
        return zone(DOMAIN, WWW | {"health_check": {"fqdn": "a.example.net", **check}})

    sandbox.set_deletion("allow")
    sandbox.run(checked(type="HTTP"))

    for replaced in (checked(type="HTTPS"), checked(type="HTTPS", ip_address=ADDRESS)):
        since = sandbox.cloud.mark()
        assert changes(sandbox.run(replaced).result) == {"replace": 1, "update": 1}
        writes = [it.action for it in sandbox.calls(sandbox.prod, since) if it.writes]
        assert writes == ["CreateHealthCheck", BATCH, "DeleteHealthCheck"]

    sandbox.tfleet("export", "--account", "prod", "--out", sandbox.folder / "export")
    applied = sandbox.tfleet("run", sandbox.folder / "export", "--json")

    assert (applied.code, actions(applied.result)) == (0, {})
    assert len(sandbox.prod.route53.list_health_checks()["HealthChecks"]) == 1


def test_a_signed_zone_is_refused_before_its_records_are_deleted(sandbox):
    sandbox.run(zone(DOMAIN, WWW))
    hosted = Hosted.find(sandbox.prod, DOMAIN)
    sandbox.prod.route53.enable_hosted_zone_dnssec(HostedZoneId=hosted.id)
    sandbox.set_deletion("allow")

    deleted = sandbox.tfleet("delete", "route53_zone", DOMAIN, "--account=prod", "--local")

    assert (deleted.code, "DNSSEC" in deleted.stdout, len(hosted.sets())) == (1, True, 1)


def test_a_record_set_changes_hands_with_no_change_in_aws(fleet):
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, zone(DOMAIN, WWW))
    since = fleet.cloud.mark()

    [error] = fleet.client.put(owned_record("shop", WWW)).rejected()["errors"]
    handed = fleet.client.put(owned_record("shop", WWW), zone(DOMAIN)).result()

    assert "send both in one event" in error["message"]
    assert (handed["status"], changes(handed)) == ("unchanged", {})

    [error] = fleet.client.put(zone(DOMAIN, WWW)).rejected()["errors"]
    assert "--forget" in error["message"]
    assert fleet.tfleet("delete", "route53_record", "shop", "--account=prod", "--forget").code == 0

    assert changes(applies(fleet, zone(DOMAIN, WWW, adopt=True))) == {"import": 1}
    assert fleet.calls(fleet.prod, since, action=BATCH) == []


def test_a_local_run_hands_a_record_set_back_in_one_step(sandbox):
    sandbox.run(zone(DOMAIN), owned_record("shop", WWW))

    assert changes(sandbox.run(zone(DOMAIN, WWW), flags=["--prune"]).result) == {}


def test_what_route53_holds_is_exported_and_adopted_and_a_plain_plan_is_empty(sandbox):
    odd = [
        rrset("a", "PTR", "192.0.2.1"),
        rrset("b", "CNAME", "localhost"),
        rrset("c", "CNAME", "https://example.net/"),
        rrset("d", "TXT", r'"\"quoted\" \\;"'),
        rrset("e._ipp._tcp", "TXT", '"a=1" "b=2"'),
    ]
    hosted = Hosted.create(sandbox.prod, DOMAIN, *odd)
    before, folder = hosted.sets(), sandbox.folder / "export"

    sandbox.tfleet("export", "--account", "prod", "--out", folder)
    adopted = sandbox.tfleet("run", folder, "--json")

    assert (changes(adopted.result), hosted.sets()) == ({"import": 6}, before)
    assert "192.0.2.1 is an address" in adopted.stderr


def test_a_rendered_file_keeps_its_spelling(sandbox):
    declared = zone(DOMAIN, record("www", "CNAME", "example.net"))
    sandbox.run(declared)

    [rendered] = sandbox.render(declared).values()

    assert '["example.net"]' in json.dumps(rendered)
    plain = Plain(sandbox, sandbox.prod, STACK, rendered)
    plain.init()
    plain.check("plan", "-detailed-exitcode")
