"""The Chromium on the PATH, headless, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, ConsoleMessage, Page, expect, sync_playwright

from harness.waiting import DEADLINE

PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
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
