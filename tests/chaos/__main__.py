"""Runs a fleet under steady events and random faults, and checks that it kept its promises."""

import argparse
import os
import pprint
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from chaos import checker, experiment, schedule, workload
from chaos.stage import running_stage
from harness.paths import tfleet_binary

SHOWN = 10


def main() -> int:
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    binary = Path(os.environ["TFLEET_UNFENCED_BIN"]) if options.unfenced else tfleet_binary()
    folder = Path(tempfile.mkdtemp(prefix="tfleet-")).resolve()
    print(f"seed {options.seed}; logs are in {folder}, and stay if it fails", file=sys.stderr)

    began = time.monotonic()
    with running_stage(folder, binary.resolve()) as stage:
        changes = workload.changes(options.seed, options.events)
        struck = experiment.play(stage, changes, schedule.faults(options.seed, options.faults))
    breaches = checker.check(stage.history)

    _report(breaches)
    print(
        f"seed {options.seed}: {len(changes)} events, {struck} of {options.faults} faults struck, "
        f"{len(stage.history.losses)} losses of data, {time.monotonic() - began:.0f} s"
    )
    passed = checker.fenced.__name__ in breaches if options.unfenced else not breaches
    if options.unfenced:
        print(f"the checker {'caught' if passed else 'MISSED'} the unfenced build")
    if passed:
        shutil.rmtree(folder, ignore_errors=True)
    else:
        (folder / "history.txt").write_text(pprint.pformat(stage.history, width=200))
    return 0 if passed else 1


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/chaos",
        description=__doc__,
        epilog="scripts/chaos --soak [PYTEST ARGUMENTS] runs the slowest tests instead.",
    )
    add = parser.add_argument
    add("--seed", type=int, default=random.randrange(10**6), help="default: a new one")
    add("--events", type=int, default=1000, help="default: %(default)s")
    add("--faults", type=int, default=120, help="default: %(default)s, since some find no target")
    add(
        "--unfenced",
        action="store_true",
        help="use a build without fencing, and succeed only if the checker catches it",
    )
    options = parser.parse_args()
    if options.events < 1 or options.faults < 0:
        parser.error("--events must be positive, and --faults may not be negative")
    return options


def _report(breaches: dict[str, list[str]]) -> None:
    for rule in checker.RULES:
        found = breaches.get(rule.__name__, [])
        print(f"{rule.__name__:20}{f'FAILED ({len(found)})' if found else 'ok'}")
        for breach in found[:SHOWN]:
            print(f"    {breach}")


if __name__ == "__main__":
    sys.exit(main())
