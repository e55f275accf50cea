"""Signing in to the dashboard through a real identity provider."""

import re

from playwright.sync_api import expect

from harness.api import grant
from harness.browser import confirm
from harness.net import free_port
from harness.resources import user
from harness.vault_provider import VaultProvider


def test_people_sign_in_through_vault_and_get_what_their_groups_are_granted(fleet, visit):
    address = f"127.0.0.1:{free_port()}"
    url = f"http://{address}"
    vault = VaultProvider(fleet, url)
    vault.add_person("ann", "on-call")
    vault.add_person("bob", "sales")
    grant(fleet, "group:on-call", "approver", accounts=["prod"])
    oidc = {"oidc": vault.settings, "open_amqp": True}
    fleet.configure(access=oidc, http={"public_url": url})
    dispatcher = fleet.dispatcher(http={"listen": address})
    fleet.client.put(user("cat", "prod", "dev")).accepted()
    page = visit(f"{url}/#/stacks")
    heading = page.get_by_role("heading", level=1)

    def sign_in(name):
        link = page.get_by_role("link", name="Sign in with").get_attribute("href")
        provider = page.request.get(f"{url}/{link}", max_redirects=0).headers["location"]
        callback = url + vault.authorize(provider, name)
        page.goto(callback)
        return callback

    callback = sign_in("ann")
    expect(page.locator("tbody .name")).to_have_text(["prod/iam"])
    page.get_by_role("link", name="prod/iam").click()
    confirm(page, "Pause")
    assert fleet.history()[-1] == ("ann", "pause")

    # Signing out ends the session for whoever has a copy of the cookie.
    cookies = page.context.cookies()
    page.get_by_role("button", name="Sign out").click()
    expect(heading).to_have_text("Sign in")
    page.context.add_cookies(cookies)
    assert page.request.get(f"{url}/api/v1/me").status == 401

    page.goto(callback)
    expect(heading).to_have_text("Sign-in failed")
    page.get_by_role("link", name="Start again").click()
    sign_in("bob")
    expect(page.get_by_role("main")).to_contain_text(re.compile("no role.*signed in as bob"))
    page.get_by_role("button", name="Sign out").click()

    dispatcher.stop()
    fleet.dispatcher(http={"listen": address}, access={"oidc": {"session": "5s"}})
    page.reload()
    sign_in("ann")
    assert len(fleet.logs("signed in", name="ann")) == 2
    expect(heading).to_have_text("Sign in")
