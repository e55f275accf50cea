"""Nothing leaves a zone while something else needs it, and nothing is left behind."""

import pytest

from harness.hosted import ADDRESS, Hosted, rrset
from harness.resources import owned_record, record, zone
from harness.results import applies
from scenarios.checks import changes

DOMAIN = "example.org"


@pytest.fixture(autouse=True)
def _deletions_are_allowed(sandbox):
    sandbox.set_deletion("allow")


def checked(kind="HTTP"):
    return record("api", "A", ADDRESS, health_check={"type": kind, "fqdn": "a.example.net"})


def names(sandbox):
    return {
        (it["Name"].split(".")[0], it["Type"]) for it in Hosted.find(sandbox.prod, DOMAIN).sets()
    }


def checks(sandbox):
    listed = sandbox.prod.route53.list_health_checks()["HealthChecks"]
    return {it["Id"]: it["HealthCheckConfig"]["Type"] for it in listed}


def test_a_record_set_and_its_check_stay_while_the_successor_cannot_be_made(sandbox):
    old = [record(name, "CNAME", "old.example.net.") for name in ("www", "dev", "gone")]
    sandbox.run(zone(DOMAIN, *old, checked()))
    Hosted.find(sandbox.prod, DOMAIN).change(("CREATE", rrset("lb", "A", ADDRESS)))

    aliases = [record(name, "A", alias={"name": "lb"}) for name in ("www", "api")]
    delegation = record("dev", "NS", name_servers_of={"account": "dev"})
    result = sandbox.run(zone(DOMAIN, *aliases, delegation, record("lb", "A", ADDRESS))).result

    assert result["status"] == "failed"
    assert names(sandbox) == {("www", "CNAME"), ("dev", "CNAME"), ("api", "A"), ("lb", "A")}
    assert len(checks(sandbox)) == 1


def test_what_a_refused_record_set_refers_to_stays(sandbox):
    def alias(name, target):
        return owned_record(name, record(name, "A", alias={"name": target}))

    sandbox.run(zone(DOMAIN, record("old", "A", ADDRESS), checked()), alias("shop", "old"))

    result = sandbox.run(zone(DOMAIN), alias("shop", "typo"), alias("api", "typo")).result

    assert result["status"] == "failed"
    assert (names(sandbox), len(checks(sandbox))) == (
        {("old", "A"), ("shop", "A"), ("api", "A")},
        1,
    )


def test_a_check_that_another_zone_names_is_neither_replaced_nor_deleted(sandbox):
    sandbox.run(zone(DOMAIN, checked()))
    [id] = before = checks(sandbox)
    sandbox.run(zone("example.net", record("api", "A", ADDRESS, health_check_id=id)))

    for records in ([checked("HTTPS")], []):
        result = sandbox.run(zone(DOMAIN, *records)).result
        assert (result["reason"], checks(sandbox)) == ("has_dependants", before)


@pytest.mark.parametrize("records", [[checked()], []])
def test_a_replacement_that_was_cut_short_leaves_no_check_behind(fleet, records):
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, zone(DOMAIN, checked()))
    with fleet.rule("deny", fleet.prod, action="DeleteHealthCheck"):
        assert fleet.client.put(zone(DOMAIN, checked("HTTPS"))).result()["status"] == "failed"

    applies(fleet, zone(DOMAIN, *records))
    used = [it["HealthCheckId"] for it in Hosted.find(fleet.prod, DOMAIN).sets()]
    assert (checks(fleet), len(used)) == (dict.fromkeys(used, "HTTP"), len(records))


def test_a_record_set_stays_while_its_successor_or_an_alias_of_it_is_held(fleet):
    def held(name, own):
        return owned_record(name, own) | {"approval": "changes"}

    fleet.set_deletion("allow")
    fleet.up()
    plain = [record(name, "A", ADDRESS) for name in ("old", "new", "gone")]
    shop = record("shop", "A", alias={"name": "old"})
    before = zone(DOMAIN, record("www", "CNAME", "a.example.net."), *plain)
    applies(fleet, before, owned_record("shop", shop))

    moved, www = shop | {"alias": {"name": "new"}}, record("www", "A", ADDRESS)
    sent = fleet.client.put(zone(DOMAIN, plain[1]), held("shop", moved), held("www", www))

    plan = sent.result()["plan_id"]
    assert names(fleet) == {("old", "A"), ("new", "A"), ("shop", "A"), ("www", "CNAME")}
    fleet.client.ask("plan.approve", plan_id=plan)
    assert sent.result(final=True)["status"] == "applied"
    assert names(fleet) == {("new", "A"), ("shop", "A"), ("www", "A")}


@pytest.mark.slow
def test_with_terraform_too_no_name_is_left_unanswered_on_the_way(sandbox):
    def version(identifier, target):
        weighted = record("www", "A", ADDRESS, set_identifier=identifier, weight=1)
        shop = record("shop", "A", alias={"name": target})
        return zone(DOMAIN, weighted, shop, record(target, "A", ADDRESS))

    sandbox.run(version("blue", "old"))
    sandbox.configure(terraform={"route53_batches": False})
    with sandbox.rule("deny", sandbox.prod, action="ChangeResourceRecordSets", skip=1):
        assert sandbox.run(version("green", "new")).result["status"] == "failed"

    assert names(sandbox) == {("www", "A"), ("shop", "A"), ("old", "A")}


@pytest.mark.parametrize("kinds", [[], ["HTTP"], ["HTTPS"]])
def test_a_replacement_whose_run_died_at_its_last_call_leaves_no_check_behind(sandbox, kinds):
    sandbox.run(zone(DOMAIN, checked()))
    with sandbox.rule("hold_after", sandbox.prod, action="DeleteHealthCheck") as rule:
        run = sandbox.start("run", sandbox.write(zone(DOMAIN, checked("HTTPS"))))
        rule.wait()
        run.kill()

    declared = zone(DOMAIN, *map(checked, kinds))
    assert sandbox.run(declared).code == 0
    assert list(checks(sandbox).values()) == kinds
    sandbox.assert_converged(declared)


def test_a_record_set_that_the_zone_ignores_is_forgotten_and_spared(sandbox):
    sandbox.run(zone(DOMAIN, record("a", "A", ADDRESS), record("b", "A", ADDRESS)))
    Hosted.find(sandbox.prod, DOMAIN).change(("CREATE", rrset("c", "A", ADDRESS)))
    declared = zone(
        DOMAIN, ignored=[{"name": "a", "type": "A"}, {"name": "c"}], undeclared="delete"
    )

    assert changes(sandbox.run(declared).result) == {"forget": 1, "delete": 1}
    assert sandbox.run(declared).result["status"] == "unchanged"
    assert names(sandbox) == {("a", "A"), ("c", "A")}


def test_a_record_set_that_is_ignored_keeps_its_health_check(sandbox):
    sandbox.run(zone(DOMAIN, checked()))

    result = sandbox.run(zone(DOMAIN, ignored=[{"name": "api"}])).result

    assert (changes(result), len(checks(sandbox))) == ({"forget": 2}, 1)
