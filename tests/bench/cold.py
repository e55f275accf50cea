"""One tag changes in an account that the worker has not served yet, against a warm account."""

from bench.common import Setup, applied, breakdown, check_tag, tagged
from bench.cpu import cpu_time
from bench.figures import Figure, RatioAtMost, Series
from harness.account import Account
from harness.fleet import Fleet
from harness.process import Json

TURNS_A_ROUND = 3


def measure(setup: Setup) -> list[Figure]:
    names = ("an account that is new to the worker", "the account of the run before")
    wall, cpu = ([Series(it, "s") for it in names] for _ in range(2))
    results: list[list[Json]] = [[], []]

    with Fleet(setup.services) as fleet:
        turns = setup.size(TURNS_A_ROUND * setup.rounds, 1)
        strangers = fleet.add_accounts(*(f"cold{number}" for number in range(turns)))
        # The worker that loads the accounts is replaced, so that they are new to the one measured.
        [loader] = fleet.up()
        for sent in [fleet.client.put(tagged(it.name, 0, it)) for it in strangers]:
            applied(sent)
        loader.stop()
        worker = fleet.worker()
        applied(fleet.client.put(tagged("warm-up", 0, fleet.prod)))

        def change(side: int, account: Account) -> None:
            with cpu_time(cpu[side], [worker]), wall[side].timing():
                results[side] += applied(fleet.client.put(tagged(account.name, side + 1, account)))
            check_tag(account.name, side + 1, account)

        for stranger in strangers:
            change(0, stranger)
            change(1, stranger)

    work = "One tag changes in a cold account"
    steps = [breakdown(*it) for it in zip(results, (it.samples for it in wall), strict=True)]
    return [
        Figure(work, wall[0], wall[1], RatioAtMost(1.5, 1.1), steps),
        Figure(f"{work}: CPU time of the worker and its children", cpu[0], cpu[1]),
    ]
