"""An organization's accounts, together with selectors and approvals."""

import os

import pytest
from playwright.sync_api import expect

from harness.browser import confirm
from harness.modules import ECHO, allow_modules, output_of
from harness.organization import Organization
from harness.reloading import Reloading
from harness.resources import user
from harness.waiting import DEADLINE, wait_until

ACCOUNTS = int(os.environ.get("TFLEET_TEST_ACCOUNTS", "6"))
PATIENCE = DEADLINE + 5 * ACCOUNTS


def listed(fleet):
    return {it["name"]: it for it in fleet.tfleet("account", "list", "--json").lines}


@pytest.mark.parametrize("place", ["terminal", "browser"])
def test_a_leaver_goes_from_all_of_an_organization_s_accounts_with_one_approval(
    fleet, request, place
):
    organization = Organization(fleet)
    accounts = [organization.add(f"team-{number:03}", "/Work") for number in range(ACCOUNTS)]
    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    everywhere = fleet.write(user("leaver", {"accounts": {"ou": "/Work"}}))
    assert fleet.tfleet("submit", everywhere, timeout=PATIENCE).code == 0

    deleted = fleet.tfleet("delete", "iam_user", "leaver", timeout=PATIENCE)
    assert (deleted.code, deleted.stdout.count("To proceed")) == (3, 1), deleted
    assert f"{ACCOUNTS} accounts: team-000" in deleted.stdout
    assert all(account.users() == {"leaver"} for account in accounts)

    if place == "terminal":
        [group] = fleet.tfleet("plan", deleted.stdout.split()[-1], "--json").lines
        assert fleet.tfleet("approve", group["group_id"], "--wait", timeout=PATIENCE).code == 0
    else:
        page = request.getfixturevalue("visit")(url)
        page.get_by_role("link", name="Review").click()
        expect(page.locator(".group h2")).to_contain_text([f"{ACCOUNTS} accounts"])
        confirm(page, "Approve", "left today", within=page.locator(".group"))
        heading = page.get_by_role("heading", level=1)
        expect(heading).to_contain_text(f"{ACCOUNTS} applied", timeout=1000 * PATIENCE)

    assert [account.name for account in accounts if account.users()] == []


def test_a_selector_follows_an_organization_s_accounts_through_a_rename(fleet):
    organization = Organization(fleet, refresh="300ms", units=["/Work"])
    prod = organization.add("Prod", "/Work", env="live")
    outsider = organization.add("Outsider", "/Play", env="live")
    fleet.configure(dispatcher={"sweep": "100ms"}, worker={"upkeep": "200ms"})
    services = Reloading(fleet)
    readers = {"kind": "iam_group", "name": "readers", "accounts": {"env": "live"}}
    assert fleet.submit(readers).statuses == {"prod/iam": "applied"}

    fleet.configure(accounts={"live": {"id": prod.id}, "guest": {"id": outsider.id}})
    services.reload()
    assert listed(fleet)["guest"]["labels"] == {"env": "live", "ou": "/Play"}
    services.dispatcher.wait_for_log("account renamed", to="live")
    shop = organization.add("Shop", "/Work", env="live")
    wait_until(lambda: shop.groups() and outsider.groups(), "the new accounts to get the group")

    stacks = ("guest/iam", "live/iam", "shop/iam")
    assert fleet.submit(readers).statuses == dict.fromkeys(stacks, "unchanged")
    assert len(fleet.calls(prod, action="CreateGroup")) == 1

    organization.tag(prod, env="none")
    plan = wait_until(lambda: fleet.status()["live/iam"].get("plan_id"), "a held removal")
    assert prod.groups() == {"readers"}
    assert fleet.tfleet("approve", plan, "--wait").code == 0
    assert prod.groups() == set()


def test_a_tag_that_would_bring_another_account_s_output_waits_for_approval(fleet):
    organization = Organization(fleet, refresh="300ms")
    organization.add("Prod")
    organization.add("Staging", app="yes")
    dev = organization.add("Dev")
    allow_modules(fleet)
    fleet.configure(dispatcher={"sweep": "100ms"}, worker={"upkeep": "200ms"})
    fleet.up()
    code = {"files": {"main.tf": ECHO}}
    inputs = {"variables_from": {"value": output_of("db", account="prod")}}
    source = {"kind": "module", "name": "db", "account": "prod", "spec": code}
    taker = {"kind": "module", "name": "app", "accounts": {"app": "yes"}, "spec": code | inputs}
    assert fleet.submit(source, taker).code == 0

    organization.tag(dev, app="yes")

    held = wait_until(lambda: listed(fleet)["dev"]["held_labels"], "the labels to be held")
    [cause] = held["causes"]
    assert cause.startswith("bring the secrets of")
    assert "dev/module/app" not in fleet.status()
    assert fleet.tfleet("account", "approve", "dev", held["labels_id"]).code == 0
    wait_until(lambda: fleet.status().get("dev/module/app"), "dev to get the module")
