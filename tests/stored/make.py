"""Runs a fleet of the given tfleet binary on loopback, stops it, and saves what it has stored."""

import argparse
from dataclasses import replace
from pathlib import Path

from harness.client import Sent
from harness.cloud import Cloud
from harness.fleet import Fleet
from harness.network import Gateway, Vpc
from harness.process import Json
from harness.resources import user
from harness.results import applies
from harness.services import running_services
from harness.specs import attachment
from stored import setup, snapshot
from stored.recorder import recorder


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/make-fixtures", description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path, help="it is replaced")
    arguments = parser.parse_args()
    folder = arguments.folder
    if folder.exists() and any(folder.iterdir()) and not (folder / "clock.json").exists():
        parser.error(f"{folder} has other files in it")

    with running_services() as services, Fleet(services) as fleet, recorder(fleet.cloud) as aws:
        fleet.binary = arguments.binary.resolve()
        setup.configure(fleet, aws.url)
        try:
            events = _run_fleet(fleet, Cloud(aws.url))
            commands = _run_commands(fleet, events)
        except BaseException:
            print(fleet.report())
            raise
        saved = {name: _describe(sent) for name, sent in events.items()}
        snapshot.save(fleet, folder, aws=aws.writes, events=saved, commands=commands)


def _run_fleet(fleet: Fleet, cloud: Cloud) -> dict[str, Sent]:
    """Leaves the services stopped, with an event at each stage of its life."""
    client, by_hand = fleet.client, replace(fleet.prod, cloud=cloud)
    dispatcher, worker = fleet.dispatcher(), fleet.worker()
    vpc = Vpc.create(by_hand, "10.1.0.0/16", zones="a")
    gateway, tables = Gateway.create(by_hand), [vpc.add_table()]
    spoke = attachment("spoke", gateway, vpc, routes=["10.0.0.0/8"], route_tables=tables)
    people = setup.READERS, setup.ANN, user("leaves")
    events = {"answered": client.put(*people, setup.ZONE, spoke, setup.app("v1"), setup.CLUSTER)}
    assert set(events["answered"].statuses().values()) == {"applied"}
    applies(fleet, user("stays"))  # The state now has an earlier version.
    assert set(client.command("stack.reconcile", scope="prod").statuses().values()) == {"unchanged"}

    events["rejected"] = client.delete("iam_user", "stays")
    _check(fleet, "reject", events["rejected"].result()["plan_id"], "--reason", "still needed")
    assert events["rejected"].result(final=True)["reason"] == "plan_rejected"
    events["held deletion"] = client.delete("iam_user", "leaves")
    assert events["held deletion"].result()["reason"] == "deletion_needs_approval"
    events["held upgrade"] = client.put(setup.app("v2"))
    assert events["held upgrade"].result()["reason"] == "upgrade_needs_approval"

    applies(fleet, user("sam", "staging"))
    events["rollout"] = client.put(setup.AUDITORS)
    client.wait_until(
        lambda: _is_between_waves(fleet),
        "the rollout's first wave",
    )
    _check(fleet, "pause", "staging", "--reason", "maintenance")
    events["paused"] = client.put(user("paused", "staging"))
    assert events["paused"].result()["reason"] == "paused"
    events["paused check"] = client.command("stack.reconcile", scope="staging")
    events["paused check"].accepted()

    assert worker.stop() == 0
    events["queued job"] = client.put(user("queued", "dev"))
    events["queued job"].accepted()
    client.wait_until(lambda: client.depth("tfleet.jobs"), "the job to be queued")
    assert dispatcher.stop() == 0
    events["queued event"] = client.put(user("unread", "dev"))
    return events


def _is_between_waves(fleet: Fleet) -> bool:
    return bool(fleet.client.ask("rollout.list")["rollouts"][0]["state"] == "resting")


def _run_commands(fleet: Fleet, events: dict[str, Sent]) -> list[Json]:
    """What the commands that only read print, which a later release has to print too."""
    commands = [
        ["status"],
        ["history"],
        ["rollout", "list"],
        ["state", "list", "prod/iam"],
        ["output", "app"],
        ["show", "app"],
        ["inventory", "edge"],
        *(["plan", events[it].result()["plan_id"]] for it in ("held deletion", "held upgrade")),
        ["logs", events["answered"].results()["prod/iam"]["run_id"]],
        ["logs", "prod/module/app"],
        ["logs", "dev/iam"],
    ]
    return [{"arguments": it, "output": read(fleet, it)} for it in commands]


def read(fleet: Fleet, arguments: list[str]) -> list[Json]:
    outcome = fleet.tfleet(*arguments, "--json")
    assert outcome.code == 0, outcome
    return outcome.lines


def _check(fleet: Fleet, *arguments: str) -> None:
    outcome = fleet.tfleet(*arguments)
    assert outcome.code == 0, outcome


def _describe(sent: Sent) -> Json:
    replies = {reply["id"]: reply for reply in sent.client.replies[sent.correlation_id]}
    return {
        "event": sent.event,
        "correlation_id": sent.correlation_id,
        "replies": [*replies.values()],
    }


if __name__ == "__main__":
    main()
