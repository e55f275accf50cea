"""Private memory during 4 runs at once, in a worker that has been through 100 accounts."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import psutil

from bench.common import TIMEOUT, Setup, applied, check_tag, prepare_peer, tagged
from bench.figures import Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.process import Process
from harness.sandbox import Sandbox


def measure(setup: Setup) -> list[Figure]:
    count, at_once = setup.size(100, 3), setup.size(4, 2)
    ours = Series("a worker and its children", "MB")
    theirs = Series(f"{at_once} of tofu apply, with their providers", "MB")

    with Fleet(setup.services) as fleet:
        accounts = fleet.add_accounts(*(f"account{number}" for number in range(count)))
        fleet.configure(worker={"concurrency": at_once})
        workers = fleet.up()
        applied(fleet.client.put(tagged("bot", 0, *accounts)))
        busy = accounts[:at_once]

        with peak_memory(ours, workers):
            with all_applying(fleet, at_once):
                sent = fleet.client.put(tagged("newcomer", 1, *busy))
            applied(sent)
        check_tag("newcomer", 1, *busy)

    with Sandbox(setup.services) as peer:
        busy = peer.add_accounts(*(account.name for account in busy))
        folders = prepare_peer(peer, "iam", tagged("bot", 0, *busy))
        rendered = peer.render(tagged("bot", 0, *busy), tagged("newcomer", 1, *busy))
        for name, plain in folders.items():
            plain.write(rendered[f"{name}/iam"])
            plain.init()

        runs: list[Process] = []
        with peak_memory(theirs, runs):
            with all_applying(peer, at_once):
                runs += [plain.start("apply", "-auto-approve") for plain in folders.values()]
            assert all(run.wait(TIMEOUT) == 0 for run in runs), peer.report()
        check_tag("newcomer", 1, *busy)

    work = f"Peak private memory, {at_once} runs at once, after {count} accounts"
    return [Figure(work, ours, theirs, RatioAtMost(1, 0.5))]


@contextmanager
def all_applying(sandbox: Sandbox, count: int) -> Iterator[None]:
    """Holds the runs that the block starts until all of them are in mid-apply together."""
    with sandbox.rule("hold_before", action="CreateUser") as rule:
        yield
        rule.wait(count, TIMEOUT)


@contextmanager
def peak_memory(series: Series, roots: Sequence[Process]) -> Iterator[None]:
    done = threading.Event()
    readings = [0]

    def watch() -> None:
        while not done.wait(0.05):
            readings.append(sum(map(private_bytes, roots)))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    series.samples.append(max(readings) / 1e6)


def private_bytes(root: Process) -> int:
    """Resident memory that no file backs. The provider's 1.3 GB of code counts on neither side."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for process in (psutil.Process(root.pid), *root.descendants()):
            with suppress(psutil.NoSuchProcess):
                memory = process.memory_info()
                total += memory.rss - getattr(memory, "shared", 0)
    return total
