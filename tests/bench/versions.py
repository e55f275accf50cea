"""One resource's history with 100,000 entries in the fleet, and with a tenth as many."""

from contextlib import ExitStack

from bench.common import Setup
from bench.figures import Figure, RatioAtMost, Series
from bench.search import Contender, milliseconds
from harness.fleet import Fleet
from harness.process import Json
from harness.resources import group, put_event

VERSIONS = 10
TURNS_A_ROUND = 10


class WithHistory(Contender):
    """Each event makes an entry, and a version of a resource."""

    def __init__(self, fleet: Fleet, entries: int, accounts: int) -> None:
        super().__init__(fleet, accounts)
        self.wall, names = Series(f"{entries:,} entries in the fleet", "ms"), list(fleet.accounts)
        self.send([put("watched", n) for n in range(VERSIONS)])
        for start in range(VERSIONS, entries, 1000):
            numbers = range(start, min(start + 1000, entries))
            self.send([put(f"g{n % 2000}", n, names[n % len(names)]) for n in numbers])

    def read(self) -> None:
        answer = self.api.get("resources/iam_group/watched", account="prod")
        assert len(answer.ok["versions"]) == VERSIONS


def put(name: str, version: int, account: str = "prod") -> Json:
    policy = f"arn:aws:iam::aws:policy/Version{version}"
    return put_event(group(name, account, managed_policies=[policy]))


def measure(setup: Setup) -> list[Figure]:
    entries, accounts = setup.size(100_000, 200), setup.size(100, 3)
    with ExitStack() as stack:
        large, small = (
            WithHistory(stack.enter_context(Fleet(setup.services)), count, accounts)
            for count in (entries, entries // 10)
        )
        for _ in range(TURNS_A_ROUND * setup.rounds):
            for contender in (small, large):
                contender.wall.samples.append(milliseconds(contender.read))
    return [Figure("One resource's history", large.wall, small.wall, RatioAtMost(1.5, 1.1))]
