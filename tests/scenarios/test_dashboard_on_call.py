"""The dashboard as someone who is on call uses it, in real Chromium."""

import re
import signal

import pytest
from playwright.sync_api import expect

from harness.api import grant, token_of
from harness.browser import PHONE, assert_accessible, confirm
from harness.resources import put_event, record, role, user, zone
from harness.results import applies


def www(address):
    return zone("example.org", record("www", "A", address))


def signed(name):
    return {"extra_http_headers": {"Authorization": f"Bearer {token_of(name)}"}}


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desk", "phone"])
def test_a_wrong_address_is_found_and_undone_by_keyboard_alone(fleet, visit, screen):
    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    applies(fleet, www("192.0.2.1"))
    fleet.client.send(put_event(www("192.0.2.66")) | {"actor": "sam"}).result()
    page = visit(url, **screen)
    keys, heading = page.keyboard, page.get_by_role("heading", level=1)
    expect(heading).to_contain_text("Overview")

    keys.type("/192.0.2.66\n")
    expect(page.get_by_role("link", name="www.example.org A")).to_be_focused()
    expect(page.get_by_text("Needs attention")).to_be_hidden()
    assert_accessible(page)
    keys.press("Enter")
    version = page.locator(".versions > li[aria-current]")
    expect(version).to_contain_text("Changed by sam")
    expect(version.locator("del")).to_contain_text('"192.0.2.1"')
    expect(version.locator("ins")).to_contain_text('"192.0.2.66"')
    assert_accessible(page)

    keys.press("u")
    expect(page.get_by_role("dialog")).to_contain_text("aws_route53_record.www_A")
    assert_accessible(page)
    keys.type("a typo\n")

    expect(heading).to_contain_text("1 applied")
    assert fleet.prod.values("example.org")["www.example.org", "A"] == ["192.0.2.1"]


def test_a_change_is_listed_once_and_its_groups_are_decided_with_the_odd_one_first(fleet, visit):
    grant(fleet, "token:ann", "admin")
    grant(fleet, "token:bob", "viewer")
    fleet.configure(access={"open_amqp": True})
    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    odd = {"account": "staging", "managed_policies": ["ReadOnlyAccess"]}
    fleet.client.put(user("leaver", "dev", "prod", odd)).results()
    page = visit(f"{url}/#/resources/iam_user/leaver", **signed("ann"))
    expect(page.get_by_role("row", name="staging/iam")).to_contain_text("ReadOnlyAccessno end")
    fleet.client.delete("iam_user", "leaver").results()

    page.get_by_role("link", name="Overview").click()
    expect(page.locator(".attention tbody .name")).to_have_text(["3 plans in 3 accounts"])
    assert_accessible(page)
    page.get_by_role("link", name="Review").click()
    groups = page.locator(".group")
    expect(groups.locator("h2")).to_contain_text(["1 account", "2 accounts"])
    expect(groups.last).to_contain_text("aws_iam_user.leaverBecause iam_user leaver")
    assert_accessible(page)
    viewer = visit(page.url, **signed("bob"), **PHONE)
    expect(viewer.locator(".group").first).to_contain_text("bob would need the role approver")
    expect(viewer.get_by_role("button", name="Approve")).to_have_count(0)
    assert_accessible(viewer)

    # A dialog names what it does, and does not outlive its page.
    groups.last.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text(
        re.compile("2 accounts.*aws_iam_user.leaver")
    )
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.go_forward()

    confirm(page, "Approve", "left today", within=groups.last)
    expect(page.get_by_role("heading", level=1)).to_contain_text("2 applied")
    expect(groups.last).to_contain_text(re.compile("approved by ann.*left today"))
    confirm(page, "Reject", within=groups.first)
    expect(page.get_by_role("heading", level=1)).to_contain_text("1 cancelled")
    assert [it.users() for it in (fleet.dev, fleet.prod, fleet.staging)] == [
        set(),
        set(),
        {"leaver"},
    ]


def test_a_policy_is_laid_out_and_a_failure_leads_with_its_cause(fleet, visit):
    def deployer(target):
        statements = [
            {"Effect": "Allow", "Action": "iam:PassRole", "Resource": f"arn:aws:iam::*:role/{it}"}
            for it in ("one", "two", target, "four", "five")
        ]
        document = {"Version": "2012-10-17", "Statement": statements}
        return role("deployer", policies=[{"name": "pass", "document": document}])

    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    applies(fleet, deployer("shop-task"))
    held = fleet.client.put(deployer("*") | {"approval": "changes"}).result()
    page = visit(f"{url}/#/plans/{held['plan_id']}")
    expect(page.locator(".lines del")).to_have_text('"Resource": "arn:aws:iam::*:role/shop-task"')
    expect(page.locator(".lines ins")).to_have_text('"Resource": "arn:aws:iam::*:role/*"')
    expect(page.locator(".facts")).to_contain_text("every change needs approval")
    assert_accessible(page)
    printed = fleet.tfleet("plan", held["plan_id"]).stdout
    assert re.findall(r"^ +([-+]) +\"Resource\"", printed, re.MULTILINE) == ["-", "+"]

    page.goto(f"{url}/#/history")
    expect(page.get_by_role("row", name="deployer").first).to_be_visible()
    with fleet.rule("deny", action="CreateUser"):
        fleet.client.put(user("ann", "dev"), user("bob", "dev")).result()
    expect(page.get_by_role("row", name="failed")).to_contain_text("AccessDenied")
    sent = page.get_by_role("row", name="iam_user/ann").filter(has_text="put")
    sent.get_by_role("button", name="and 1 more").click()
    expect(sent).to_contain_text("iam_user/bob")
    assert_accessible(page)

    fleet.client.ask("stack.pause", scope="dev", reason="looking into it")
    fleet.client.put(user("ann", "dev")).accepted()
    page.goto(f"{url}/#/stacks?q=failed")
    expect(page.locator("tbody .badge")).to_have_text(["failed", "queued", "paused"])
    expect(page.locator("summary")).to_have_text(re.compile("^AccessDenied"))
    page.locator("summary").click()
    expect(page.locator("details pre")).to_contain_text("bob")
    assert_accessible(page)
    page.get_by_role("link", name="dev/iam").click()
    expect(page.get_by_role("main")).to_contain_text(
        re.compile("dev is paused by.*looking into it")
    )
    expect(page.get_by_role("button", name="Retry")).to_be_visible()
    expect(page.get_by_role("button", name="Repair drift")).to_be_visible()
    assert_accessible(page)


def test_outages_come_first_on_every_page_in_any_number_of_tabs(fleet, visit):
    dispatcher = fleet.dispatcher()
    fleet.client.put(user("ann")).accepted()
    first = visit(fleet.url(dispatcher))
    expect(first.locator("#alarms")).to_contain_text(re.compile("No worker.*1 stack is queued"))
    expect(first.get_by_text("Nothing. No plan")).to_have_count(0)
    tabs = [first.context.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto(f"{fleet.url(dispatcher)}/#/stacks/prod/iam")
        expect(tab.get_by_role("heading", level=1)).to_contain_text("queued")
    fleet.client.ask("stack.pause", scope="*")
    expect(first.get_by_role("row", name="the whole fleet")).to_be_visible()
    for tab in tabs:
        tab.close()

    alarms, link = first.locator("#alarms"), first.locator("#link")
    with fleet.rule("deny", service="s3"):
        expect(alarms).to_contain_text("bucket cannot be read")
    dispatcher.signal(signal.SIGSTOP)
    expect(alarms).to_contain_text("No dispatcher answers")
    dispatcher.signal(signal.SIGCONT)
    expect(link).to_have_text("Live")
    fleet.redis.stop()
    expect(alarms).to_contain_text("Redis")
    expect(link).to_have_text("Reconnecting")


def test_a_phone_can_filter_exactly_go_back_and_stop_the_fleet(fleet, visit):
    labels = {"prod": {"labels": {"env": "prod"}}, "staging": {"labels": {"env": "prod-eu"}}}
    fleet.configure(accounts=labels)
    url = fleet.url(fleet.dispatcher())
    zones = [zone(f"{n:02}.example.org") for n in range(30)]
    fleet.client.put(*zones, user("ann", "staging")).accepted()
    page = visit(f"{url}/#/stacks?q=env%3Dprod", **PHONE)
    expect(page.locator("tbody .name")).to_have_count(30)

    last = page.get_by_role("link", name="29.example.org")
    last.click()
    expect(page.get_by_role("link", name="Dependencies")).to_be_in_viewport(ratio=1)
    page.go_back()
    expect(last).to_be_in_viewport()

    for place, title in [("stacks?account=prdo", "account"), ("stacks/prod/nope", "stack")]:
        page.goto(f"{url}/#/{place}")
        expect(page.get_by_role("heading", level=1)).to_have_text(f"No such {title}")
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    page.goto(f"{url}/#/")
    confirm(page, "Pause fleet")
    fleet.client.ask("stack.pause", scope="prod")
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("still waits")
    page.keyboard.press("Escape")
    confirm(page, "Resume fleet", within=page.locator("main > .title"))
    confirm(page, "Cancel work")
    for place in ("workers", "changes"):
        page.goto(f"{url}/#/{place}")
        expect(page.locator("main h2").first).to_be_visible()
        assert_accessible(page)
