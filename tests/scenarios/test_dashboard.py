"""The dashboard, in real Chromium."""

import hashlib
import re
from pathlib import Path

import pytest
from playwright.sync_api import Error, expect

from harness.api import Api
from harness.browser import assert_accessible, confirm, visitor
from harness.net import http
from harness.paths import ROOT
from harness.resources import group, record, user, zone
from harness.waiting import wait_until

ASSETS = ROOT / "dispatcher/assets"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


def test_an_event_is_followed_to_a_held_plan_approved_and_watched_to_applied(fleet, visit):
    fleet.configure(accounts={"prod": {"approval": "changes"}})
    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    page = visit(url)
    expect(page.get_by_text("No plan is held")).to_be_visible()

    sent = fleet.client.put(user("ann", tags={"team": "platform"}))

    expect(page.get_by_title("prod/iam: awaiting approval")).to_be_visible()
    page.get_by_role("link", name="Review").click()
    expect(page.locator(".changes")).to_contain_text(["+ createaws_iam_user.ann"])
    expect(page.locator(".changes")).to_contain_text('{"team":"platform"}')
    assert page.url.endswith(f"#/plans/{sent.result()['plan_id']}")
    assert fleet.prod.users() == set()

    log = page.get_by_role("log")
    with fleet.rule("hold_before", action="CreateUser") as rule:
        confirm(page, "Approve", "as agreed")
        rule.wait()
        expect(log).to_contain_text("aws_iam_user.ann: Creating")
        expect(page.get_by_role("main").get_by_role("status")).to_have_text("running")
        expect(log).not_to_contain_text("Creation complete")
        workers = visit(f"{url}/#/workers")
        expect(workers.get_by_role("row", name="prod/iam")).to_be_visible()
        expect(workers.get_by_role("row", name="1 of 4")).to_be_visible()

    expect(log).to_contain_text(re.compile("Creation complete.*applied"))
    expect(page.get_by_role("main").get_by_role("status")).to_have_text("applied")
    expect(page.get_by_role("heading", level=1)).to_contain_text(re.compile("approved.*applied"))
    expect(workers.get_by_text("Nothing is running")).to_be_visible()
    assert sent.result(final=True)["status"] == "applied"
    assert fleet.prod.tags("ann") == {"team": "platform"}

    run = visit(f"{url}/#/runs/{sent.result(final=True)['run_id']}")
    expect(run.locator(".changes")).to_contain_text("aws_iam_user.ann")
    expect(run.get_by_role("log")).to_have_text(log.text_content())
    expect(run.locator(".facts")).to_contain_text(sent.result(final=True)["run_id"])
    assert_accessible(run)
    page.get_by_role("link", name="History").click()
    expect(page.get_by_role("row", name="as agreed")).to_contain_text("approve")
    fleet.assert_converged(user("ann", tags={"team": "platform"}))

    fleet.prod.iam.tag_user(UserName="ann", Tags=[{"Key": "team", "Value": "a → b"}])
    page.goto(f"{url}/#/stacks/prod/iam")
    confirm(page, "Check for drift")
    expect(page.locator("del")).to_have_text('{"team":"a → b"}')
    expect(page.locator("ins")).to_have_text('{"team":"platform"}')
    expect(page.get_by_role("button", name="Repair drift")).to_be_visible()


def test_markup_in_a_record_a_tag_a_label_a_reason_or_an_address_is_shown_as_text(fleet, visit):
    fleet.configure(accounts={"prod": {"approval": "changes", "labels": {"note": "<i>x</i>"}}})
    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    tagged, txt = user("ann", tags={"note": MARKUP}), record("@", "TXT", MARKUP)
    results = fleet.client.put(tagged, zone("example.org", txt)).results()
    fleet.client.ask("stack.pause", scope="dev", reason=MARKUP)
    page = visit(url)

    places = ["", "history", "stacks/prod/iam?tab=desired", f"stacks/prod/{MARKUP[:26]}<b>bold"]
    places += ["stacks/prod/route53/example.org?tab=desired"]
    places += [f"plans/{result['plan_id']}" for result in results.values()]
    for place in places:
        page.goto("about:blank")
        page.goto(f"{url}/#/{place}")
        expect(page.get_by_role("main")).to_contain_text(re.compile("<img src=x.*<b>bold"))
        assert page.locator("main img, main i, main b:text-is('bold')").count() == 0, place

    # Were a script to try, the page's policy would stop it.
    with page.context.new_page() as tab:
        tab.goto(url)
        with pytest.raises(Error, match="TrustedHTML"):
            tab.evaluate("() => { document.body.innerHTML = '<b>' }")


def test_a_plan_is_found_and_rejected_by_keyboard_alone(fleet, visit):
    fleet.configure(accounts={"staging": {"approval": "changes"}})
    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    sent = fleet.client.put(user("ann", "dev", "staging"))
    sent.results()
    page = visit(url)
    keys, heading = page.keyboard, page.get_by_role("heading", level=1)
    expect(heading).to_contain_text("Overview")

    keys.press("?")
    expect(page.get_by_role("dialog", name="Keyboard shortcuts")).to_be_visible()
    keys.press("Escape")
    keys.type("gs")
    expect(heading).to_have_text("Stacks")
    keys.type("jjk")
    expect(page.get_by_role("link", name="dev/iam")).to_be_focused()
    # The row is drawn again as its stack runs, and keeps the focus.
    again = fleet.client.put(group("readers", "dev")).result()
    run = page.get_by_role("row", name="dev/iam").get_by_role("link", name="run")
    expect(run).to_have_attribute("href", f"#/runs/{again['run_id']}")
    expect(page.get_by_role("link", name="dev/iam")).to_be_focused()

    keys.type("/staging\n\n")
    expect(heading).to_contain_text("staging / iam")
    keys.type("j\n")
    expect(page.get_by_role("button", name="Reject")).to_be_visible()
    keys.type("xnot a good day\n")

    expect(heading).to_contain_text("rejected")
    result = sent.results(final=True)["staging/iam"]
    assert (result["reason"], fleet.staging.users()) == ("plan_rejected", set())
    assert "not a good day" in fleet.tfleet("history").stdout


def test_a_link_shows_somebody_else_the_same_and_the_page_outlives_its_dispatcher(fleet, visit):
    fleet.configure(accounts={"dev": {"labels": {"ring": "canary"}}})
    dispatcher = fleet.dispatcher()
    zones = zone("example.org"), zone("dev.example.org", account="dev")
    fleet.client.put(user("ann", "prod", "dev"), *zones).accepted()
    page = visit(f"{fleet.url(dispatcher)}/#/stacks")
    names = page.locator("tbody .name")
    expect(names).to_have_count(4)

    page.get_by_role("searchbox").fill("RING=canary")
    expect(names).to_have_text(["dev/iam", "dev/route53/dev.example.org"])
    page.get_by_label("Kind").select_option("Route 53")
    page.get_by_role("button", name="queued").click()
    other = visit(page.url)
    expect(other.locator("tbody .name")).to_have_text(["dev/route53/dev.example.org"])
    expect(other.get_by_role("searchbox")).to_have_value("RING=canary")
    expect(other.get_by_role("button", name="queued")).to_have_attribute("aria-pressed", "true")

    names.click()
    page.get_by_role("link", name="Desired state").click()
    expect(page.locator("pre")).to_contain_text("dev.example.org")
    other.goto(page.url)
    expect(other.locator("pre")).to_have_text(page.locator("pre").text_content())

    dispatcher.kill()
    expect(page.locator("#link")).to_have_text("Reconnecting")
    assert fleet.tfleet("pause", "dev").code == 0
    fleet.dispatcher(http={"listen": fleet.url(dispatcher).removeprefix("http://")})
    expect(page.get_by_role("heading", level=1)).to_contain_text("paused")
    expect(page.locator("#link")).to_have_text("Live")


def test_a_stack_shows_its_outputs_and_stands_to_the_right_of_what_it_needs(fleet, visit):
    def module(name, code, **spec):
        spec = {"files": {"main.tf": code}, **spec}
        return {"kind": "module", "name": name, "account": "prod", "spec": spec}

    fleet.configure(modules={"allow_inline": True})
    url, _ = fleet.url(fleet.dispatcher()), fleet.worker()
    network = module("network", 'output "cidr" { value = "10.1.0.0/16" }')
    fleet.client.put(network, module("app", "# empty", depends_on=["network"])).results(final=True)
    page = visit(f"{url}/#/stacks/prod/module/app?tab=dependencies")

    needed, own = (page.get_by_role("link", name=f"module/{it}") for it in ("network", "app"))
    # A link has no box in the moment in which news has the page drawn anew.
    left, right = (wait_until(it.bounding_box, "the graph")["x"] for it in (needed, own))
    assert left < right
    needed.click()
    page.get_by_role("link", name="Outputs").click()

    expect(page.get_by_role("row", name="cidr")).to_contain_text("10.1.0.0/16")


def test_work_is_cancelled_and_a_halted_rollout_abandoned(fleet, visit):
    fleet.configure(
        accounts={"dev": {"labels": {"ring": "canary"}}},
        rollout={"waves": [{"ring": "canary"}]},
        dispatcher={"sweep": "250ms"},
    )
    url = fleet.url(fleet.dispatcher())
    sent = fleet.client.put(user("ann", "dev", "staging", "prod"))
    sent.accepted()
    page = visit(f"{url}/#/changes")
    page.get_by_role("row", name="wave 1 of 2").get_by_role("link", name="put iam_user/ann").click()
    expect(page.locator(".waves p")).to_have_text(["Wave 1 1 stack", "Wave 2 2 stacks"])

    page.get_by_title("dev/iam: queued").click()
    confirm(page, "Cancel work")
    page.get_by_role("link", name="Overview").click()
    page.locator("#alarms .notice", has_text="halted").get_by_role("link", name="Open").click()
    expect(page.get_by_title("dev/iam: cancelled")).to_be_visible()
    assert_accessible(page)
    confirm(page, "Abandon")

    # The waves stay, each stack with its result for this change.
    expect(page.get_by_title("prod/iam: cancelled")).to_be_visible()
    reasons = {stack: result["reason"] for stack, result in sent.results(final=True).items()}
    assert reasons == {
        "dev/iam": "cancelled_on_request",
        "staging/iam": "rollout_abandoned",
        "prod/iam": "rollout_abandoned",
    }


def test_a_shared_link_leads_through_signing_in_and_offers_what_the_role_may_do(fleet, visit):
    roles = {"viewer": ["*"], "approver": ["pro*"]}
    tokens = {role: {"sha256": hashlib.sha256(role.encode()).hexdigest()} for role in roles}
    grants = [{"to": [f"token:{it}"], "role": it, "accounts": roles[it]} for it in roles]
    fleet.configure(access={"tokens": tokens, "grants": grants, "open_amqp": True})
    url = fleet.url(fleet.dispatcher())
    fleet.client.put(user("ann")).accepted()
    page = visit(f"{url}/#/stacks/prod/iam?tab=desired")

    def sign_in(token):
        page.get_by_label("Token").fill(token)
        page.get_by_role("button", name="Sign in").click()

    sign_in("a guess")
    expect(page.get_by_role("alert")).to_contain_text("token")
    sign_in("viewer")
    expect(page.locator("summary")).to_contain_text(re.compile("ann.*not applied yet"))
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    page.get_by_role("button", name="Sign out").click()
    sign_in("approver")
    confirm(page, "Pause")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()
    assert fleet.history()[-1] == ("approver", "pause")


def test_the_sign_in_link_opens_the_dashboard_and_signing_out_closes_every_tab(
    fleet, browser, enter
):
    dispatcher = fleet.dispatcher()
    page = enter(visitor(browser, fleet.url(dispatcher)))
    heading = page.get_by_role("heading", level=1)
    expect(heading).to_have_text("Sign in")

    page.goto(fleet.sign_in_link(dispatcher))

    expect(heading).to_contain_text("Overview")
    assert "token" not in page.url
    config = Path(dispatcher.env["TFLEET_CONFIG"])
    config.write_text("[accounts.prod]\nid = 7\n")
    expect(page.locator("#alarms")).to_contain_text("has refused")

    other = page.context.new_page()
    other.goto(fleet.url(dispatcher))
    other.get_by_role("button", name="Sign out").click()
    expect(heading).to_have_text("Sign in")


def test_the_theme_follows_the_system_until_one_is_chosen(fleet, visit):
    page = visit(fleet.url(fleet.dispatcher()), color_scheme="dark")

    def is_dark():
        colour = page.evaluate("() => getComputedStyle(document.documentElement).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    assert is_dark()
    page.get_by_role("button", name="Theme: auto").click()
    page.reload()
    expect(page.get_by_role("button", name="Theme: light")).to_be_visible()
    assert not is_dark()


def test_each_file_is_served_from_the_binary_and_not_sent_twice(fleet):
    url = fleet.url(fleet.dispatcher())
    files = [path for path in ASSETS.rglob("*") if path.suffix in (".js", ".css", ".svg")]

    served = {path: http("GET", f"{url}/assets/{path.relative_to(ASSETS)}")[1] for path in files}

    assert served == {path: path.read_bytes() for path in files}
    tags = [Api(url).get(path).headers["ETag"] for path in ("/", "/assets/app.js")]
    again = [http("GET", f"{url}/", headers={"If-None-Match": tag})[0] for tag in tags]
    assert again == [304, 200]
