"""A small module against `tofu apply`, and converted units against Terragrunt."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from bench.common import TIMEOUT, Setup, applied, breakdown
from bench.figures import Faster, Figure, Series
from bench.sandbox import CODE
from harness.fleet import Fleet
from harness.modules import module, write_files
from harness.process import Json
from harness.repository import Repository
from harness.sandbox import finish

OUTPUT = 'output "value" { value = var.value }\n'


def measure(setup: Setup) -> list[Figure]:
    with Fleet(setup.services) as fleet:
        team = Repository(fleet)
        # Terragrunt applies in the account of tfleet's own credentials.
        role, states = f"arn:aws:iam::{fleet.home}:role/tfleet", [f"s3://{team.bucket}"]
        home = {"id": fleet.home, "region": "us-east-1", "assume_role": role}
        fleet.configure(accounts={"home": home | {"allowed_states": states}})
        fleet.up()
        return [one_variable(setup, fleet, team), units(setup, fleet, team)]


class Contender:
    """Its time, and the CPU time of the fleet's processes and of any command that it runs."""

    def __init__(self, name: str, fleet: Fleet) -> None:
        self.wall, self.cpu = Series(name, "s"), Series(f"{name}, in CPU time", "s")
        self._services = [psutil.Process(it.pid) for it in fleet.processes if it.running]

    @contextmanager
    def timing(self) -> Iterator[None]:
        began = self._cpu_so_far()
        with self.wall.timing():
            yield
        self.cpu.samples.append(self._cpu_so_far() - began)

    def _cpu_so_far(self) -> float:
        own = os.times()
        services = sum(sum(it.cpu_times()[:4]) for it in self._services)
        return own.children_user + own.children_system + services


def figure(work: str, ours: Contender, theirs: Contender, goal: Faster, steps: str) -> Figure:
    return Figure(work, ours.wall, theirs.wall, goal, [str(ours.cpu), str(theirs.cpu), steps])


def one_variable(setup: Setup, fleet: Fleet, team: Repository) -> Figure:
    ours, theirs, results = Contender("tfleet", fleet), Contender("tofu apply", fleet), []
    root = write_files(fleet.folder / "by-hand", {"main.tf": CODE})
    team.run(fleet.folder / "by-hand", "tofu init", "tofu apply -auto-approve -var=value=warm-up")
    applied(fleet.client.put(module("a", CODE, variables={"value": "warm-up"})))
    for turn in range(setup.rounds):
        with ours.timing():
            results += applied(fleet.client.put(module("a", CODE, variables={"value": f"{turn}"})))
        with theirs.timing():
            team.run(fleet.folder, f"tofu -chdir={root} apply -auto-approve -var=value={turn}")
    steps = breakdown(results, ours.wall.samples)
    return figure("One variable changes in a small module", ours, theirs, Faster(8, 20), steps)


def units(setup: Setup, fleet: Fleet, team: Repository) -> Figure:
    """Each of the first five units has nine that take its output."""
    count, folder, out = setup.size(50, 6), team.folder / "units", fleet.folder / "converted"
    code = CODE.replace('name  = "it"', "name  = var.name") + OUTPUT + 'variable "name" {}\n'
    write_files(team.folder, {"module/main.tf": code})
    for n in range(count):
        dependency = f'dependency "it" {{ config_path = "../u{n % 5}" }}' if n >= 5 else ""
        value = "dependency.it.outputs.value" if n >= 5 else n
        unit = f"""
            terraform {{ source = "../../module" }}
            remote_state {{
              backend  = "s3"
              generate = {{ path = "backend.tf", if_exists = "overwrite" }}
              config   = {{
                {team.settings(f"u{n}.tfstate")}
              }}
            }}
            {dependency}
            inputs = {{ name = "u{n}", value = {value} }}
        """
        write_files(folder, {f"u{n}/terragrunt.hcl": unit})

    def terragrunt(command: str) -> None:
        flags = f"--parallelism={os.cpu_count()} --dependency-fetch-output-from-state"
        outcome = finish(team.start(folder, f"terragrunt run --all {flags} -- {command}"), TIMEOUT)
        assert outcome.code == 0, outcome

    terragrunt("apply")
    assert (
        fleet.tfleet("convert", "--terraform", folder, "--out", out, "--account", "home").code == 0
    )

    def dry_run() -> list[Json]:
        planned = fleet.tfleet("submit", out, "--dry-run", "--json", timeout=TIMEOUT).lines
        assert [it["message"] for it in planned] == ["no changes"] * count, planned
        return planned

    ours = Contender("tfleet submit --dry-run", fleet)
    theirs = Contender("terragrunt run --all plan", fleet)
    for turn in range(setup.rounds):
        with ours.timing():
            planned = dry_run()
        if turn % 3 == 0:  # One of these takes minutes, and is itself the sum of many runs.
            with theirs.timing():
                terragrunt("plan -detailed-exitcode")
    steps = breakdown(planned, [it["duration_ms"] / 1000 for it in planned])
    return figure(f"A dry run of {count} converted units", ours, theirs, Faster(5, 15), steps)
