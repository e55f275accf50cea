"""The Chromium on the PATH, headless, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from playwright.sync_api import Browser, ConsoleMessage, Locator, Page, expect, sync_playwright

from harness.paths import AXE
from harness.waiting import DEADLINE

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
PHONE = {"viewport": {"width": 375, "height": 740}}
# It is to reach loopback and nothing else.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    assert program, "Chromium is missing: run scripts/setup-checks"
    expect.set_options(timeout=1000 * DEADLINE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@contextmanager
def visitor(browser: Browser, url: str, **options: Any) -> Iterator[Page]:
    """A tab in a new session. It fails on closing if a script threw or the CSP blocked one."""
    errors: list[str] = []

    def note(message: ConsoleMessage) -> None:
        # An error status from the API is for the page to show, and is not a bug in the page.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    with browser.new_context(**{"viewport": {"width": 1400, "height": 900}, **options}) as context:
        context.set_default_timeout(1000 * DEADLINE)
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(url)
        yield page
    assert errors == []


def confirm(page: Page, label: str, reason: str = "", within: Locator | None = None) -> None:
    """Presses a button, and the same button in the dialog that it opens."""
    (within or page.get_by_role("main")).get_by_role("button", name=label, exact=True).click()
    if reason:
        page.get_by_label("Reason").fill(reason)
    page.get_by_role("dialog").get_by_role("button", name=label, exact=True).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def assert_accessible(page: Page) -> None:
    """axe-core finds nothing in either theme, and the page does not scroll sideways."""
    assert AXE.exists(), "axe-core is missing: run scripts/setup-checks"
    if not page.evaluate("() => 'axe' in window"):
        page.evaluate(AXE.read_text())
    themes: tuple[Literal["light", "dark"], ...] = ("dark", "light")
    for theme in themes:
        page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        found = page.evaluate("() => axe.run({ preload: false, resultTypes: ['violations'] })")
        nodes = [(it["id"], node) for it in found["violations"] for node in it["nodes"]]
        problems = [(rule, node["target"], node["failureSummary"]) for rule, node in nodes]
        assert problems == [], f"{page.url}, {theme}: {problems}"
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth"), page.url
