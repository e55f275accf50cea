"""One tag changes among 20 IAM users, on a warm account and on one that is new to the worker."""

from bench.common import Setup, applied, breakdown, check_tag, prepare_peer, tagged
from bench.figures import Faster, Figure, Series
from harness.account import Account
from harness.fleet import Fleet
from harness.process import Json

PIPELINE = [
    ["init"],
    ["output", "-json"],
    ["plan", "-out=plan"],
    ["show", "-json", "plan"],
    ["apply", "plan"],
]


def measure(setup: Setup) -> list[Figure]:
    count = setup.size(20, 2)
    warm = Series("tfleet, from event published to result received", "s")
    cold = Series(warm.contender, "s")
    pipeline = Series("tofu init, output, plan, show, apply", "s")
    one_apply = Series("tofu apply -auto-approve", "s")
    results: dict[Series, list[Json]] = {warm: [], cold: []}

    def users(account: Account, version: object) -> list[Json]:
        """Named after their account, since a user that is sent to one account leaves the others."""
        others = (tagged(f"{account.name}{number}", 0, account) for number in range(1, count))
        return [tagged(account.name, version, account), *others]

    with Fleet(setup.services) as fleet:
        strangers = fleet.add_accounts(*(f"cold{number}" for number in range(setup.rounds)))
        plain = prepare_peer(fleet, "iam", *users(fleet.dev, 0))["dev"]
        plain.init()

        # The worker that loads the accounts is replaced, so that they are new to the one measured.
        [loader] = fleet.up()
        for sent in [fleet.client.put(*users(a, 0)) for a in (fleet.prod, *strangers)]:
            applied(sent)
        loader.stop()
        fleet.worker()
        applied(fleet.client.put(users(fleet.prod, "warm-up")[0]))

        def by_tfleet(series: Series, account: Account, version: str) -> None:
            changed = users(account, version)[0]
            with series.timing():
                results[series] += applied(fleet.client.put(changed))
            check_tag(account.name, version, account)

        def by_tofu(series: Series, commands: list[list[str]], version: str) -> None:
            plain.write(fleet.render(*users(fleet.dev, version))["dev/iam"])
            with series.timing():
                for command in commands:
                    plain.check(*command)
            check_tag("dev", version, fleet.dev)

        for turn, stranger in enumerate(strangers):
            by_tfleet(warm, fleet.prod, f"{turn}a")
            by_tofu(pipeline, PIPELINE, f"{turn}b")
            by_tfleet(cold, stranger, f"{turn}c")
            by_tfleet(warm, fleet.prod, f"{turn}d")
            by_tofu(one_apply, [["apply", "-auto-approve"]], f"{turn}e")

    work = f"One tag changes among {count} IAM users"
    steps = {series: [breakdown(results[series], series.samples)] for series in results}
    return [
        Figure(f"{work}, warm worker", warm, pipeline, Faster(15, 30), steps[warm]),
        Figure(f"{work}, account new to the worker", cold, pipeline, Faster(8, 15), steps[cold]),
        Figure(f"{work}, warm worker, against a single command", warm, one_apply),
    ]
