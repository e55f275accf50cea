"""Accounts come from an organization, keep their stacks when renamed, and can be let go of."""

from harness.api import Api, grant
from harness.modules import ECHO, allow_modules, module, output_of
from harness.organization import Organization, directory_role
from harness.reloading import Reloading
from harness.resources import group, record, user, zone
from harness.results import applies
from harness.waiting import wait_until
from scenarios.checks import verdict

SET_ASIDE = ("superseded", "account_set_aside")
FREEZE = {
    "name": "audit",
    "from": "2020-01-01",
    "until": "2999-01-01",
    "labels": {"ou": "/Work/Prod"},
}


def listed(sandbox, *flags):
    shown = sandbox.tfleet("account", "list", "--json", *flags)
    assert shown.code == 0, shown
    return {account["name"]: account for account in shown.lines}


def await_account(fleet, name, field):
    return wait_until(lambda: listed(fleet).get(name, {}).get(field), f"{name} to have {field}")


def site(account, *records):
    return zone(f"{account}.example", *records, account=account)


def test_run_takes_its_accounts_from_the_organization_and_keeps_the_last_good_list(sandbox):
    organization = Organization(sandbox, units=["/Work"], refresh="1h")
    shop = organization.add("Shop EU", "/Work/Prod", env="prod", ou="/Spoofed")
    twin = organization.add("shop-eu", "/Work")
    outsider = organization.add("Play", "/Workshop")
    organization.client.register_delegated_administrator(
        AccountId=outsider.id, ServicePrincipal="ssm.amazonaws.com"
    )
    sandbox.configure(organization={"assume_role": directory_role(outsider)})

    with sandbox.rule("throttle", outsider, action="ListTagsForResource", times=1):
        accounts = listed(sandbox)
    assert {name: (it["id"], it["set_aside"]) for name, it in accounts.items()} == {
        "shop-eu": (shop.id, None),
        twin.id: (twin.id, "name_taken"),
    }
    assert accounts["shop-eu"]["labels"] == {"env": "prod", "ou": "/Work/Prod"}

    tables = {"twin": {"id": twin.id}, "root": {"id": organization.management.id}}
    sandbox.configure(accounts=tables)
    assert listed(sandbox).keys() == {"root", "shop-eu", "twin"}
    sandbox.configure(organization={"refresh": "100ms"})
    with sandbox.rule("deny", outsider, service="organizations"):
        ran = sandbox.run(site("shop-eu"))
        assert "failed   organization" in sandbox.tfleet("doctor", "--local").stdout
    assert (ran.result["status"], shop.zones()) == ("applied", ["shop-eu.example"])
    assert "AccessDenied" in ran.stderr

    assert "is in use" in sandbox.tfleet("account", "retire", "shop-eu").stderr
    organization.client.close_account(AccountId=shop.id)
    assert verdict(sandbox.run(site("shop-eu")).result) == SET_ASIDE
    assert sandbox.tfleet("account", "retire", "shop-eu").code == 0
    assert listed(sandbox).keys() == {"root", "twin"}
    assert sandbox.state(shop, "route53/shop-eu.example")["resources"]


def test_a_fleet_follows_its_organization_and_new_labels_lift_no_freeze_unasked(fleet):
    organization = Organization(fleet, refresh="300ms")
    prod = organization.add("Prod", "/Work/Prod/Shop")
    fleet.configure(freezes=[FREEZE])
    grant(fleet, "token:owner", "approver", accounts=["prod"])
    grant(fleet, "token:root", "admin")
    fleet.configure(access={"open_amqp": True})
    dispatcher = fleet.dispatcher()
    fleet.worker()
    api = Api(fleet.url(dispatcher))

    lab = organization.add("Lab", "/Work")
    await_account(fleet, "lab", "id")
    assert applies(fleet, site("lab"))["account"] == "lab"
    assert [it["name"] for it in api.signed("owner").get("accounts").ok["items"]] == ["prod"]

    organization.move(prod, "/Work")
    held = await_account(fleet, "prod", "held_labels")
    frozen = fleet.client.put(site("prod"))
    assert verdict(frozen.result()) == ("waiting", "frozen")
    assert f"tfleet account approve prod {held['labels_id']}" in fleet.tfleet("status").stderr

    # Neither Redis nor Organizations has the list now.
    with fleet.rule("deny", organization.management, service="organizations"):
        dispatcher.stop()
        fleet.redis.client.flushall()
        api = Api(fleet.url(fleet.dispatcher()))
        wait_until(lambda: "cannot be listed" in fleet.tfleet("status").stderr, "a warning")
        assert listed(fleet)["prod"]["held_labels"] == held
        assert listed(fleet)["lab"]["id"] == lab.id
        frozen = fleet.client.put(site("prod"))
        assert verdict(frozen.result()) == ("waiting", "frozen")

    approval = {"labels_id": held["labels_id"]}
    api.signed("owner").post("accounts/prod/approve", approval).problem(403)
    api.signed("root").post("accounts/prod/approve", {"labels_id": "0" * 32}).problem(409)
    assert api.signed("root").post("accounts/prod/approve", approval).ok["labels"] == {
        "ou": "/Work"
    }
    assert frozen.result(final=True)["status"] == "applied"
    assert ("root", "approve_labels") in fleet.history("prod")


def test_an_account_that_is_set_aside_fails_no_rollout_and_catches_up_if_it_comes_back(fleet):
    organization = Organization(fleet, refresh="300ms", units=["/Work"])
    dev, prod = organization.add("Dev", "/Work", ring="0"), organization.add("Prod", "/Work")
    fleet.configure(
        account_defaults={"deletion": "allow"},
        rollout={"waves": [{"ring": "0"}]},
        dispatcher={"sweep": "250ms"},
    )
    fleet.up()
    assert set(fleet.client.put(user("ann", "dev", "prod")).statuses().values()) == {"applied"}

    organization.move(dev, "/")
    assert await_account(fleet, "dev", "set_aside") == "missing"
    deleted = fleet.tfleet("delete", "iam_user", "ann", "--json")
    assert (deleted.code, deleted.statuses["prod/iam"]) == (0, "applied")
    assert (dev.users(), prod.users()) == ({"ann"}, set())
    assert "set aside" in fleet.status()["dev/iam"]["note"]

    organization.move(dev, "/Work")
    wait_until(lambda: not dev.users(), "the leaver to go from the account that is back")


def test_an_account_that_has_left_the_configuration_can_be_addressed_and_retired(fleet):
    services = Reloading(fleet)
    applies(fleet, site("dev"))
    held = fleet.client.delete("route53_zone", "dev.example", account="dev")
    plan = held.result()["plan_id"]
    fleet.client.ask("stack.pause", scope="dev")

    fleet.configure(accounts={"dev": None})
    services.reload()
    mark = fleet.cloud.mark()
    assert verdict(held.result(final=True)) == SET_ASIDE
    assert listed(fleet)["dev"]["set_aside"] == "missing"
    assert fleet.tfleet("resume", "dev").code == 0
    assert fleet.tfleet("account", "retire", "prod").code == 2
    assert fleet.client.ask("account.retire", account="dev", reason="sold")["id"] == fleet.dev.id

    assert (fleet.status(), listed(fleet).keys()) == ({}, {"prod", "staging"})
    assert fleet.client.ask("plan.show", plan_id=plan)["state"] == "cancelled"
    assert fleet.calls(fleet.dev, since=mark) == []
    assert fleet.state(fleet.dev, "route53/dev.example")["resources"]


def test_stacks_resources_plans_and_pauses_follow_an_account_s_id(fleet):
    allow_modules(fleet)
    services = Reloading(fleet)
    source = module("net", ECHO, variables={"value": "prod/iam"})
    taker = module("app", ECHO, "dev", variables_from={"value": output_of("net", account="prod")})
    delegation = record(
        "prod.dev.example.", "NS", name_servers_of={"zone": "prod.example", "account": "prod"}
    )
    sent = fleet.client.put(group("ops"), site("prod"), site("dev", delegation), source, taker)
    assert set(sent.statuses(final=True).values()) == {"applied"}
    plan = fleet.client.delete("iam_group", "ops", account="prod").result()["plan_id"]
    fleet.client.ask("stack.pause", scope="prod/route53/prod.example")

    # Another account takes over the old name at the same time.
    tables = fleet.config["accounts"]
    fleet.configure(accounts={"live": tables["prod"], "prod": tables["staging"], "staging": None})
    services.reload()
    services.dispatcher.wait_for_log("account renamed", to="live")

    stacks = {"live/iam", "live/module/net", "live/route53/prod.example"}
    assert fleet.status().keys() == stacks | {"dev/module/app", "dev/route53/dev.example"}
    assert fleet.client.ask("plan.approve", plan_id=plan)["account"] == "live"
    wait_until(
        lambda: fleet.client.ask("plan.show", plan_id=plan)["state"] == "applied", "the plan"
    )
    applies(fleet, module("net", ECHO, "live", variables={"value": "new"}))
    wait_until(
        lambda: fleet.state(fleet.dev, "module/app")["outputs"]["value"]["value"] == "new",
        "the dependant to follow",
    )

    fleet.redis.client.flushall()
    assert fleet.tfleet("rebuild").code == 0
    changed = fleet.client.put(zone("prod.example", record("a", "TXT", "b"), account="live"))
    assert verdict(changed.result()) == ("waiting", "paused")
    assert fleet.tfleet("resume", "live/route53/prod.example").code == 0
    assert changed.result(final=True)["changes"]["delete"] == 0
    assert [it for it in fleet.calls(fleet.staging) if it.writes] == []
    assert len(fleet.calls(fleet.prod, action="DeleteGroup")) == 1


def test_a_pause_follows_a_rename_that_comes_together_with_a_new_redis(fleet):
    dispatcher, _ = fleet.dispatcher(), fleet.worker()
    applies(fleet, site("prod"))
    fleet.client.ask("stack.pause", scope="prod")
    dispatcher.stop()
    fleet.redis.client.flushall()

    fleet.configure(accounts={"prod": None, "live": fleet.config["accounts"]["prod"]})
    fleet.dispatcher()

    sent = fleet.client.put(zone("prod.example", account="live"))
    assert verdict(sent.result()) == ("waiting", "paused")
    assert fleet.tfleet("resume", "live").code == 0
    assert sent.result(final=True)["status"] == "unchanged"


def test_run_finds_its_resources_under_an_account_s_new_name(sandbox):
    assert sandbox.run(site("prod")).result["status"] == "applied"
    sandbox.configure(accounts={"prod": None, "live": sandbox.config["accounts"]["prod"]})

    flags = "--account", "live", "--local", "--approve"
    assert sandbox.tfleet("delete", "route53_zone", "prod.example", *flags).code == 0

    assert sandbox.prod.zones() == []
