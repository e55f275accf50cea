"""Starts a fleet on loopback for an emulated AWS Organization, and submits examples/ to it."""

import argparse
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from harness.fleet import Fleet
from harness.hub import Hub
from harness.organization import Organization
from harness.paths import BIN, ROOT
from harness.services import running_services
from harness.waiting import wait_until

BASELINE = """\
# Every account gets this, also one that is created later.
kind: iam_group
name: auditors
accounts: {}
spec:
  managed_policies: [SecurityAudit]
"""

EXPLORE = """
The fleet is up, and its dashboard is at {dashboard}
In another terminal, from this checkout:

  source {settings}
  tfleet status
  add-account lab    # it gets {folder}/baseline.yaml unasked
  tfleet account list
  tfleet submit examples/ --dry-run
  python examples/publish_user.py {broker} robin prod staging dev
  tail -f {folder}/worker-*.err

RabbitMQ's console is at http://127.0.0.1:{console} (guest, guest).
Press Ctrl-C to stop everything."""


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--stay", action="store_true", help="keep running until Ctrl-C")
    stay = parser.parse_args().stay

    say("Starting RabbitMQ, Redis and an AWS emulator")
    with running_services() as services, Fleet(services) as fleet:
        organization = Organization(fleet, refresh="2s")
        for name in ("prod", "staging", "dev"):
            organization.add(name, "/Workloads", env=name)
        organization.add("network", "/Infrastructure")
        Hub.create(fleet)
        fleet.configure(access=None, modules={"allowed_sources": [str(ROOT / "examples/modules")]})
        say(f"Starting a dispatcher and two workers, for the accounts {', '.join(fleet.accounts)}")
        dashboard = fleet.sign_in_link(fleet.dispatcher())
        for _ in range(2):
            fleet.worker()
        say(f"Watch it on the dashboard: {dashboard}")
        baseline = fleet.folder / "baseline.yaml"
        baseline.write_text(BASELINE)
        code = (
            tfleet(fleet, "submit", "examples/")
            or tfleet(fleet, "submit", str(baseline))
            or add_account(fleet, organization)
            or tfleet(fleet, "status")
        )
        if code:
            print(fleet.report(), file=sys.stderr)
            return code
        show_cloud(fleet)
        if stay:
            write_add_account(fleet, organization)
            explain(fleet, dashboard)
            signal.pause()
    say("\nEverything has been stopped. To look around, run scripts/demo --stay")
    return 0


def tfleet(fleet: Fleet, *arguments: str) -> int:
    """Runs it on this terminal, as a user would."""
    say(f"\n$ tfleet {shlex.join(arguments)}")
    env = fleet.env | {"TFLEET_CONFIG": str(fleet.folder / "tfleet.toml"), "TERM": "xterm"}
    return subprocess.call([fleet.binary, *arguments], cwd=ROOT, env=env)


def add_account(fleet: Fleet, organization: Organization) -> int:
    say("\nCreating the account shop in the organization, and sending tfleet nothing")
    shop = organization.add("shop", "/Workloads")
    wait_until(shop.groups, "shop to get its baseline")
    say("shop has got its baseline")
    return tfleet(fleet, "account", "list")


def show_cloud(fleet: Fleet) -> None:
    say("\nWhat the emulator now holds:")
    for name, account in fleet.accounts.items():
        groups = [f"group {group}" for group in sorted(account.groups())]
        users = [f"user {user}" for user in sorted(account.users())]
        zones = [f"zone {z} ({len(account.records(z))} record sets)" for z in account.zones()]
        say(f"  {name:8} {', '.join(groups + users + zones) or 'nothing'}")


def explain(fleet: Fleet, dashboard: str) -> None:
    say(
        EXPLORE.format(
            dashboard=dashboard,
            settings=write_settings(fleet),
            broker=fleet.broker_urls[0],
            folder=fleet.folder,
            console=fleet.broker.management_port,
        )
    )


def write_add_account(fleet: Fleet, organization: Organization) -> None:
    command = ["env", f"PYTHONPATH={ROOT / 'tests'}", sys.executable, "-m", "demo_account"]
    command += [fleet.cloud.url, organization.management.id]
    path = fleet.folder / "bin/add-account"
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)


def write_settings(fleet: Fleet) -> Path:
    variables = fleet.cloud.environment(fleet.home) | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "TFLEET_CONFIG": str(fleet.folder / "tfleet.toml"),
    }
    lines = [
        "unset AWS_PROFILE AWS_SESSION_TOKEN",
        f'export PATH={shlex.quote(f"{fleet.binary.parent}:{BIN}:{fleet.folder}/bin")}:"$PATH"',
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
    ]
    path = fleet.folder / "settings.sh"
    path.write_text("\n".join(lines) + "\n")
    return path


def say(text: str) -> None:
    print(text, flush=True)


if __name__ == "__main__":
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        say("\nEverything has been stopped.")
        sys.exit(130)
