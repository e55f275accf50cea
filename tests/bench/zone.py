"""A real zone's first load and no-change check, against octoDNS. Needs TFLEET_TEST_ZONES."""

import sys
from pathlib import Path

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, Series
from harness import octodns
from harness.paths import ROOT
from harness.sandbox import Sandbox, finish


def measure(setup: Setup) -> list[Figure]:
    if not (files := octodns.real_zones()):
        print("zone: skipped, since TFLEET_TEST_ZONES names no folder of zones", file=sys.stderr)
        return []
    file = files[0] if setup.smoke else files[-1]
    load = Series("tfleet run", "s"), Series("octoDNS", "s")
    check = Series("tfleet run", "s"), Series("octoDNS", "s")

    with Sandbox(setup.services) as sandbox:
        # The provider sleeps after each write, so the best setting overlaps all of those sleeps.
        sandbox.configure(terraform={"zone_parallelism": 500})
        # Neither side pays for a cold cache.
        sandbox.tfleet("run", file, "--account", "prod", "--dry-run")

        for ours, theirs in [load, *[check] * setup.rounds]:
            with ours.timing():
                run = sandbox.tfleet("run", file, "--account", "prod", "--json", timeout=TIMEOUT)
            assert run.result["status"] == ("applied" if ours in load else "unchanged"), run
            with theirs.timing():
                by_octodns(sandbox, file)

        assert octodns.differences(sandbox.prod, file) == []
        loaded = sandbox.prod.records(file.stem).keys()
        assert sandbox.dev.records(file.stem).keys() == loaded

    what = f"a real zone of {len(loaded)} record sets"
    note = "the AWS provider sleeps 15 s after each write, and octoDNS sends one batch"
    return [
        Figure(f"First load of {what}", load[0], load[1], notes=[note]),
        Figure(f"No-change check of {what}", check[0], check[1]),
    ]


def by_octodns(sandbox: Sandbox, file: Path) -> None:
    """In a process of its own, so that both sides pay for starting up."""
    command = [
        sys.executable,
        "-m",
        "harness.octodns",
        sandbox.cloud.url,
        sandbox.dev.id,
        str(file),
    ]
    outcome = finish(sandbox.spawn("octodns", command, {"PYTHONPATH": str(ROOT / "tests")}))
    assert outcome.code == 0, outcome
