"""Throughput from 1 to 32 workers, with terraform's time stood in by a sleep."""

import shlex
import time
from pathlib import Path

from bench.common import Setup, applied, tagged
from bench.figures import Figure, OfLinear, Series
from harness.account import Account
from harness.fleet import Fleet
from harness.paths import BIN
from harness.process import Process

RUNS_A_WORKER = 4


def measure(setup: Setup) -> list[Figure]:
    sizes = (1, 2) if setup.smoke else (1, 2, 4, 8, 16, 32)
    seconds = setup.size(5, 1)
    costs = {size: Series(f"{size} worker(s), each with one place", "s a run") for size in sizes}

    with Fleet(setup.services) as fleet:
        accounts = fleet.add_accounts(*(f"a{n}" for n in range(sizes[-1] * RUNS_A_WORKER)))
        fleet.configure(
            terraform={"binary": str(stand_in(fleet.folder, seconds)), "provider_gate": False},
            worker={"concurrency": 1},
        )
        fleet.dispatcher()
        workers: list[Process] = []
        for size in sizes:
            workers += [fleet.worker() for _ in range(size - len(workers))]
            used = accounts[: size * RUNS_A_WORKER]
            applied(fleet.client.put(tagged("bot", f"{size}-warm-up", *used)))
            for turn in range(setup.rounds):
                elapsed = change_all(fleet, used, f"{size}-{turn}", seconds)
                costs[size].samples.append(elapsed * size / len(used))
        assert all(worker.logs("run finished") for worker in workers), "a worker never had a job"

    notes = [
        f"{size:2} worker(s): {60 * size / cost.median:5.1f} runs a minute, "
        f"{costs[1].median / cost.median:.0%} of linear"
        for size, cost in costs.items()
    ]
    work = f"Scaling. Terraform is NOT run: a sleep of {seconds} s stands in for it"
    return [Figure(work, costs[sizes[-1]], costs[1], OfLinear(0.8), notes)]


def change_all(fleet: Fleet, accounts: list[Account], version: str, seconds: int) -> float:
    """The time from one event for all of them to its last result."""
    before = [fleet.state(account, "iam")["serial"] for account in accounts]
    began = time.perf_counter()
    results = applied(fleet.client.put(tagged("bot", version, *accounts)))
    elapsed = time.perf_counter() - began

    assert all(result["timings"]["apply"] >= 1000 * seconds for result in results), results
    after = [fleet.state(account, "iam")["serial"] for account in accounts]
    assert after == [serial + 1 for serial in before], "each stack is to run once"
    return elapsed


def stand_in(folder: Path, seconds: int) -> Path:
    script = Path(__file__).with_name("sleeping-terraform").read_text()
    real = shlex.quote(str(BIN / "tofu"))
    path = folder / "sleeping-terraform"
    path.write_text(script.replace("@REAL@", real).replace("@SECONDS@", str(seconds)))
    path.chmod(0o755)
    return path
