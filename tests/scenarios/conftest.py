"""Fixtures for the scenarios that use a browser."""

from collections.abc import Callable, Iterator
from typing import Any

import pytest
from playwright.sync_api import Browser, Page

from harness.browser import chromium, visitor
from harness.fleet import Fleet


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser: Browser, enter: Callable[[Any], Any], fleet: Fleet) -> Callable[..., Page]:
    """Opens a page in a new browser, which sends the dispatcher's own token if there is one."""

    def visit(url: str, **options: Any) -> Page:
        headers = fleet.own_token if (fleet.folder / "api-token").exists() else {}
        page: Page = enter(visitor(browser, url, **{"extra_http_headers": headers, **options}))
        return page

    return visit
