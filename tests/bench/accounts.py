"""One change in each of 24 accounts, against Terragrunt."""

import json
import os
import time

from bench.common import TIMEOUT, Setup, applied, check_tag, prepare_peer, tagged
from bench.cpu import commands_cpu_time, cpu_time
from bench.figures import Faster, Figure, Series
from harness.account import Account
from harness.fleet import Fleet
from harness.plain import Plain, cli_environment
from harness.sandbox import Sandbox, finish


def measure(setup: Setup) -> list[Figure]:
    count = setup.size(24, 2)
    cores = os.cpu_count() or 1
    ours = Series("tfleet, one worker with default settings", "s")
    our_cpu, their_cpu = (
        Series("tfleet's services and their children", "s"),
        Series("terragrunt and its children", "s"),
    )

    with Fleet(setup.services) as fleet, Sandbox(setup.services) as peer:
        names = [f"account{number}" for number in range(count)]
        our_accounts, their_accounts = fleet.add_accounts(*names), peer.add_accounts(*names)
        units = prepare_peer(peer, "iam", tagged("bot", 0, *their_accounts))
        for unit in units.values():
            make_unit(unit)
        # Inits that run together race for the provider cache.
        terragrunt(peer, 1, "init", names)
        services = [fleet.dispatcher(), fleet.worker()]
        applied(fleet.client.put(tagged("bot", 0, *our_accounts)))

        def by_tfleet(version: str) -> None:
            with cpu_time(our_cpu, services), ours.timing():
                applied(fleet.client.put(tagged("bot", version, *our_accounts)))
            check_tag("bot", version, *our_accounts)

        def by_terragrunt(parallelism: int, accounts: list[Account], version: str) -> float:
            rendered = peer.render(tagged("bot", version, *accounts))
            for account in accounts:
                units[account.name].write(rendered[f"{account.name}/iam"])
            began = time.perf_counter()
            with commands_cpu_time(their_cpu):
                terragrunt(peer, parallelism, "apply", [account.name for account in accounts])
            elapsed = time.perf_counter() - began
            check_tag("bot", version, *accounts)
            return elapsed

        # Its runs are bound by CPU, so its best lies at or a little above the number of cores.
        few = their_accounts[: 2 * cores]
        trials = {n: by_terragrunt(n, few, f"trial-{n}") for n in (cores, 2 * cores)}
        best = min(trials, key=trials.__getitem__)
        their_cpu.samples.clear()
        theirs = Series(f"terragrunt run --all --parallelism {best} apply", "s")

        for turn in range(setup.rounds):
            by_tfleet(f"turn-{turn}")
            if turn % 3 == 0:  # One of these takes minutes, and is itself the sum of many runs.
                theirs.samples.append(by_terragrunt(best, their_accounts, f"turn-{turn}"))

    tried = ", ".join(f"{seconds:.1f} s at {n}" for n, seconds in trials.items())
    note = f"parallelism was chosen on {len(few)} accounts: {tried}"
    work = f"One change in each of {count} accounts"
    return [
        Figure(work, ours, theirs, Faster(20, 30), [note]),
        Figure(f"{work}: CPU time", our_cpu, their_cpu),
    ]


def make_unit(plain: Plain) -> None:
    """The unit is handed its account's credentials, which spares it an AssumeRole."""
    key = json.dumps(plain.env["AWS_ACCESS_KEY_ID"])
    (plain.folder / "terragrunt.hcl").write_text(f"""
        terraform {{
          extra_arguments "credentials" {{
            commands = ["init", "apply"]
            env_vars = {{ AWS_ACCESS_KEY_ID = {key} }}
          }}
        }}
    """)


def terragrunt(peer: Sandbox, parallelism: int, command: str, accounts: list[str]) -> None:
    flags = ["--non-interactive", "--no-auto-init", f"--parallelism={parallelism}"]
    flags += [f"--filter=./{account}/iam" for account in accounts]
    process = peer.spawn(
        "terragrunt",
        ["terragrunt", "run", "--all", "--tf-path=tofu", *flags, "--", command],
        cli_environment(peer),
        cwd=peer.folder / "plain-tofu",
    )
    outcome = finish(process, TIMEOUT)
    assert outcome.code == 0, outcome
