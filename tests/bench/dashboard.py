"""The dashboard in Chromium, with 10,000 stacks and with a tenth as many."""

from contextlib import ExitStack

from playwright.sync_api import Browser, expect

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, RatioAtMost, Series
from harness.browser import chromium, visitor
from harness.fleet import Fleet
from harness.resources import put_event, zone

ZONES_AN_ACCOUNT = 10
WORKS = {
    "open": "from a first visit to the overview on screen",
    "search": "from a keystroke to its results on screen",
    "clear": "from clearing the search to the whole fleet on screen",
}

# Each gives the page's own clock once the frame that shows the outcome has been painted.
PAINTED = """
const painted = async (isShown) => {
  while (!isShown()) await new Promise(requestAnimationFrame);
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now();
};
const rows = () => document.querySelectorAll(".matrix tbody tr").length;
window.opened = painted(() => rows() > 0);
window.search = async (text) => {
  const [field, began] = [document.querySelector("[type=search]"), performance.now()];
  field.value = text;
  field.dispatchEvent(new Event("input"));
  return (await painted(() => (text ? rows() === 1 : rows() > 1))) - began;
};
"""


class Contender:
    """A dispatcher and no worker, since what a stack's status is costs the page the same."""

    def __init__(self, fleet: Fleet, accounts: int) -> None:
        self._size = f"{accounts:,} accounts, {accounts * ZONES_AN_ACCOUNT:,} stacks"
        self.series = {work: Series(self._size, "ms") for work in WORKS}
        added = fleet.add_accounts(*(f"account{n}" for n in range(accounts - len(fleet.accounts))))
        self._wanted = added[-1].id
        self._url = fleet.sign_in_link(fleet.dispatcher())

        zones = [f"zone{number}.example" for number in range(ZONES_AN_ACCOUNT)]
        events = [put_event(*(zone(it, account=name) for it in zones)) for name in fleet.accounts]
        for sent in [fleet.client.send(event, confirm=False) for event in events]:
            sent.accepted(TIMEOUT)

    def sample(self, browser: Browser) -> None:
        with visitor(browser, "about:blank") as page:
            page.add_init_script(PAINTED)
            page.goto(self._url)
            self.series["open"].samples.append(page.evaluate("opened"))
            expect(page.locator("h1")).to_contain_text(self._size)
            for work, text in (("search", self._wanted), ("clear", "")):
                self.series[work].samples.append(page.evaluate("text => search(text)", text))


def measure(setup: Setup) -> list[Figure]:
    accounts = setup.size(1000, 50)
    with ExitStack() as stack:
        large, small = (
            Contender(stack.enter_context(Fleet(setup.services)), count)
            for count in (accounts, accounts // 10)
        )
        browser = stack.enter_context(chromium())
        for _ in range(setup.rounds):
            for contender in (small, large):
                contender.sample(browser)

    return [
        Figure(f"Dashboard: {text}", large.series[work], small.series[work], RatioAtMost(5, 2))
        for work, text in WORKS.items()
    ]
