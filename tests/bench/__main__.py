"""Measures tfleet against its peers. Exits with 1 if a figure misses its threshold."""

import argparse
import os
import platform
import signal
import sys
import time
from multiprocessing.pool import ThreadPool

import psutil

from bench import (
    accounts,
    burst,
    calls,
    cold,
    dashboard,
    dns,
    groups,
    iam,
    intake,
    limits,
    memory,
    modules,
    organization,
    sandbox,
    scaling,
    search,
    sets,
    stored,
    tag,
    versions,
)
from bench.common import Setup
from bench.figures import Figure
from harness.services import running_services

EXPERIMENTS = {
    module.__name__.removeprefix("bench."): module
    for module in (
        tag,
        cold,
        accounts,
        organization,
        calls,
        burst,
        intake,
        limits,
        sandbox,
        modules,
        memory,
        scaling,
        dashboard,
        search,
        versions,
        dns,
        iam,
        groups,
        stored,
        sets,
    )
}

# These count calls and bytes, so they can share the machine, and one mostly waits for the provider.
UNTIMED = ("calls", "memory")


def main() -> int:
    options = parse_arguments()
    gigabytes = psutil.virtual_memory().total / (1 << 30)
    print(f"{platform.platform()}, {os.cpu_count()} cores, {gigabytes:.0f} GiB")
    print("AWS is an emulator on loopback, so its own latency is absent from every figure.")
    if options.smoke:
        print("These sizes are too small to mean anything, and no threshold applies.")

    figures: list[Figure] = []
    with running_services() as services:
        rounds = 1 if options.smoke else options.rounds
        setup = Setup(services, rounds, options.smoke, options.accounts)
        for names in turns(options.experiments or list(EXPERIMENTS)):
            began = time.monotonic()
            for figure in measure(setup, names):
                print(f"\n{figure}", flush=True)
                figures.append(figure)
            print(f"[{', '.join(names)}: {time.monotonic() - began:.0f} s]", file=sys.stderr)

    missed = [figure.work for figure in figures if figure.missed and not options.smoke]
    for work in missed:
        print(f"\nMissed: {work}")
    return 1 if missed else 0


def turns(names: list[str]) -> list[list[str]]:
    alone = [[name] for name in names if name not in UNTIMED]
    together = [name for name in names if name in UNTIMED]
    return [*alone, together] if together else alone


def measure(setup: Setup, names: list[str]) -> list[Figure]:
    # Unlike an executor's, this pool's threads do not keep the program alive after Ctrl-C.
    with ThreadPool(len(names)) as pool:
        found = pool.map(lambda name: EXPERIMENTS[name].measure(setup), names)
    return [figure for figures in found for figure in figures]


def parse_arguments() -> argparse.Namespace:
    listing = (f"  {name:14}{module.__doc__}" for name, module in EXPERIMENTS.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="\n".join(["experiments:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("experiments", nargs="*", metavar="EXPERIMENT", help="default: all")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each contender")
    parser.add_argument("--accounts", type=int, default=1000, help="the size of `organization`")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes, to check the benchmark")
    options = parser.parse_args()
    if unknown := set(options.experiments) - EXPERIMENTS.keys():
        parser.error(f"no such experiment: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.accounts < 10 or options.accounts % 10:
        parser.error("--accounts must be 10, or a multiple of it")
    return options


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
