"""A dry run of a set of 5,000 resources of which one has changed, and of a tenth as many."""

from contextlib import ExitStack

import yaml

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.process import Json
from harness.resources import owned_record, record, user, zone


class Contender:
    """Each account has a zone, and the rest of the set is records. One user is what changes."""

    def __init__(self, fleet: Fleet, resources: int, accounts: int) -> None:
        self.wall = Series(f"{resources} resources in {accounts} accounts", "s")
        self._fleet, self._folder = fleet, fleet.folder / "set"
        self._folder.mkdir()
        names = [f"account{number}" for number in range(accounts)]
        fleet.add_accounts(*names)
        fleet.up()
        for name in names:
            self._write(name, zone("example.org", account=name))
        for number in range(resources - accounts - 1):
            own = owned_record(f"host{number}", record(f"host{number}", "A", "192.0.2.1"))
            self._write(f"host{number}", own | {"account": names[number % accounts]})
        self._write("ann", user("ann"))
        assert {it["status"] for it in self._sync()} == {"applied"}

    def sample(self) -> None:
        self._write("ann", user("ann", tags={"round": str(len(self.wall.samples))}))
        with self.wall.timing():
            [result] = self._sync("--dry-run")
        assert (result["changes"]["update"], result["attempts"]) == (1, 1), result

    def _write(self, name: str, resource: Json) -> None:
        (self._folder / f"{name}.yaml").write_text(yaml.safe_dump(resource))

    def _sync(self, *flags: str) -> list[Json]:
        arguments = ("submit", "--sync", "bench", str(self._folder), "--json", *flags)
        outcome = self._fleet.tfleet(*arguments, timeout=TIMEOUT)
        assert outcome.code == 0, outcome
        return outcome.lines


def measure(setup: Setup) -> list[Figure]:
    resources, accounts = setup.size(5000, 50), setup.size(300, 3)
    with ExitStack() as stack:
        large, small = (
            Contender(stack.enter_context(Fleet(setup.services)), count, accounts)
            for count in (resources, resources // 10)
        )
        for _ in range(setup.rounds):
            for contender in (small, large):
                contender.sample()
    work = "A dry run of a set with one changed resource"
    return [Figure(work, large.wall, small.wall, RatioAtMost(3, 2), ["Each made one run."])]
