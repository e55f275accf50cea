"""Loading and changing zones, against octodns-sync. Real zones need TFLEET_TEST_ZONES."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import yaml

from bench.common import TIMEOUT, Setup, breakdown
from bench.cpu import commands_cpu_time, cpu_time
from bench.figures import AtMost, Figure, RatioAtMost, Series
from bench.memory import peak_memory
from harness import octodns
from harness.account import Account
from harness.fleet import Fleet
from harness.process import Json
from harness.sandbox import finish

type Pair = tuple[Account, Account]
"""tfleet's account, and octoDNS's."""


@dataclass
class Race:
    """Both tools do the same work under Route 53's limits, each in an account of its own.

    Each starts with a full allowance, so neither pays for what the other has just done there.
    """

    fleet: Fleet
    ours: Series = field(default_factory=lambda: Series("tfleet submit", "s"))
    theirs: Series = field(default_factory=lambda: Series("octodns-sync", "s"))
    calls: tuple[Series, Series] = field(
        default_factory=lambda: (Series("tfleet submit", "calls"), Series("octodns-sync", "calls"))
    )
    results: list[Json] = field(default_factory=list)
    emulator: Series = field(default_factory=lambda: Series("the emulator's own part", "s"))
    cpu: tuple[Series, Series, Series] = field(
        default_factory=lambda: (
            Series("CPU time of tfleet's services", "s"),
            Series("CPU time of tfleet submit", "s"),
            Series("CPU time of octodns-sync", "s"),
        )
    )

    def run(self, accounts: Pair, folder: Path, *flags: str) -> None:
        fleet, since = self.fleet, self.fleet.cloud.mark()
        submit = ["submit", str(folder), "--account", accounts[0].name, "--json", *flags]
        services = [it for it in fleet.processes if it.command[1] in ("dispatcher", "worker")]
        with (
            fleet.cloud.route53_limits(accounts[0].id),
            cpu_time(self.cpu[0], services),
            commands_cpu_time(self.cpu[1]),
            self.ours.timing(),
        ):
            submitted = fleet.tfleet(*submit, timeout=TIMEOUT)
        assert set(submitted.statuses.values()) == {"applied"}, submitted
        self.results.append(max(submitted.lines, key=lambda it: it["duration_ms"]))
        self.emulator.samples.append(sum(it.cost for it in fleet.calls(since=since)))

        with (
            fleet.cloud.route53_limits(accounts[1].id),
            commands_cpu_time(self.cpu[2]),
            self.theirs.timing(),
        ):
            sync(fleet, accounts[1], folder)
        for calls, account in zip(self.calls, accounts, strict=True):
            calls.samples.append(len(fleet.calls(account, since, service="route53")))

    def figure(self, work: str, must: float, aim: float) -> Figure:
        calls = f"calls to Route 53: {self.calls[0].median:g} against {self.calls[1].median:g}"
        notes = [
            *map(str, (*self.cpu, self.emulator)),
            calls,
            breakdown(self.results, self.ours.samples),
        ]
        return Figure(work, self.ours, self.theirs, RatioAtMost(must, aim), notes)


def measure(setup: Setup) -> list[Figure]:
    with Fleet(setup.services) as fleet:
        names = [f"a{n}" for n in range(6 * setup.rounds + 4)]
        accounts = iter(fleet.add_accounts(*names))
        pairs = zip(accounts, accounts, strict=True)
        fleet.up()
        # Neither side pays for a cold cache.
        Race(fleet).run(next(pairs), write(fleet, "warm.example", hosts(1)))
        return [*real_zones(setup, fleet, pairs), *large_zone(setup, fleet, next(pairs))]


def real_zones(setup: Setup, fleet: Fleet, pairs: Iterator[Pair]) -> list[Figure]:
    if not (files := octodns.real_zones()):
        print("dns: TFLEET_TEST_ZONES names no folder of real zones", file=sys.stderr)
        return []
    files = files[:1] if setup.smoke else files
    zones = {it.stem: yaml.safe_load(it.read_text()) for it in files}
    domain, load, change = files[-1].stem, Race(fleet), Race(fleet)
    load_all, adopt_all = Race(fleet), Race(fleet)
    for _ in range(setup.rounds):
        accounts = next(pairs)
        load.run(accounts, write(fleet, domain, zones[domain] | hosts(1)))
        change.run(accounts, write(fleet, domain, zones[domain] | hosts(1, first="192.0.2.2")))

        ours, theirs = next(pairs)
        folder = files[0].parent if not setup.smoke else write(fleet, domain, zones[domain])
        load_all.run((ours, theirs), folder)
        # Each takes over what the other has loaded. octoDNS has only to find nothing to change.
        adopt_all.run((theirs, ours), folder, "--adopt")
        # octoDNS publishes the quotes between two strings of a text, which tfleet then removes.
        others = [it for it in adopt_all.results[-1]["resources"] if it["action"] != "import"]
        assert all(it["action"] == "update" and it["address"].endswith("_TXT") for it in others)
        assert not any(octodns.differences(theirs, it) for it in files)

    sets = len(load.results[0]["resources"]) - 1
    return [
        load.figure(f"First load of a real zone of {sets} record sets", must=2, aim=0.5),
        change.figure("One record changes in that zone", must=1, aim=0.25),
        load_all.figure(f"First load of {len(files)} real zones", must=2, aim=0.5),
        adopt_all.figure("Adoption of those zones", must=2, aim=0.5),
    ]


def large_zone(setup: Setup, fleet: Fleet, accounts: Pair) -> list[Figure]:
    size, load, change = setup.size(10_000, 12), Race(fleet), Race(fleet)
    memory = Series("a worker and its children", "MB")
    workers = [it for it in fleet.processes if it.command[1] == "worker"]
    with peak_memory(memory, workers):
        load.run(accounts, write(fleet, "large.example", hosts(size)))
    for turn in range(setup.rounds):
        change.run(accounts, write(fleet, "large.example", hosts(size, f"198.51.100.{turn}")))
    limit = Series("the limit", "MB", [350])
    return [
        load.figure(f"First load of {size:,} record sets", must=2, aim=1),
        Figure("Peak private memory during that load", memory, limit, AtMost(350, 350)),
        change.figure("One record changes among those", must=0.25, aim=0.1),
        Figure("Calls to Route 53 for that change", *change.calls, AtMost(6, 6)),
    ]


def hosts(size: int, first: str = "192.0.2.1") -> Json:
    return {f"host{n}": {"type": "A", "value": "192.0.2.1" if n else first} for n in range(size)}


_numbers = count()


def write(fleet: Fleet, domain: str, records: Json) -> Path:
    folder = fleet.folder / f"zones-{next(_numbers)}"
    folder.mkdir()
    (folder / f"{domain}.yaml").write_text(yaml.safe_dump(records))
    return folder


def sync(fleet: Fleet, account: Account, folder: Path) -> None:
    files = {"directory": str(folder), "enforce_order": False, "escaped_semicolons": True}
    # It relies on boto3's retries to stay within the allowance.
    route53 = {"strict_supports": False, "client_max_attempts": 50}
    config = {
        "providers": {
            "files": {"class": "octodns.provider.yaml.YamlProvider", **files},
            "route53": {"class": "octodns_route53.Route53Provider", **route53},
        },
        "zones": {"*": {"sources": ["files"], "targets": ["route53"], "lenient": True}},
    }
    path = fleet.folder / "octodns.yaml"
    path.write_text(yaml.safe_dump(config))
    command = ["octodns-sync", "--config-file", str(path), "--doit", "--force", "--quiet"]
    outcome = finish(fleet.spawn("octodns", command, fleet.cloud.environment(account.id)), TIMEOUT)
    assert outcome.code == 0, outcome
