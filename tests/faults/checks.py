"""Assertions about the cloud, the state and the replies."""

from collections.abc import Iterable

import psutil

from harness.account import Account
from harness.client import Sent
from harness.fleet import Fleet
from harness.process import Json, Process, alive
from harness.waiting import wait_until

STATE = r".*\.tfstate"
LOCK = r".*\.tflock"
MANIFEST = r".*\.manifest\.json"
PROD_LEASE = "tfleet:1:lease:prod/iam"


def succeeds(sent: Sent) -> Json:
    """The event's only final result, which says that the cloud matches.

    Either status will do, since an interrupted run may have left the next one nothing to apply.
    """
    result = sent.result(final=True)
    assert result["status"] in ("applied", "unchanged"), result
    assert len([r for r in sent.received("result") if r["status"] != "waiting"]) == 1
    return result


def assert_settled(fleet: Fleet, *users: Json) -> None:
    """`prod` and its state hold exactly these users, no lock is left, and a new plan is empty."""
    wanted = {user["name"]: user["spec"]["tags"] for user in users}
    assert {name: fleet.prod.tags(name) for name in fleet.prod.users()} == wanted
    assert names_in(fleet.state(fleet.prod, "iam")) == sorted(wanted)
    wait_until(lambda: lock_of(fleet) is None, "the state's lock to be released")
    fleet.assert_converged(*users)


def assert_all_die(processes: Iterable[psutil.Process]) -> None:
    doomed = list(processes)
    assert doomed
    wait_until(lambda: not any(map(alive, doomed)), f"the end of {doomed}")


def names_in(state: Json, *types: str) -> list[str]:
    """The names of a state's objects of these types, by default its users."""
    return sorted(
        instance["attributes"]["name"].rstrip(".")
        for resource in state["resources"]
        if resource["type"] in (types or ["aws_iam_user"])
        for instance in resource["instances"]
    )


def lock_of(fleet: Fleet) -> Json | None:
    return fleet.stored(fleet.prod, "iam", ".tfstate.tflock")


def done(fleet: Fleet, action: str, account: Account | None = None) -> list[str]:
    """What the cloud really did `action` to, once for each time."""
    calls = fleet.calls(account or fleet.prod, action=action)
    return sorted(call.key for call in calls if call.status < 300)


def wait_for_readiness(fleet: Fleet, status: int, *services: Process) -> None:
    wait_until(
        lambda: all(fleet.probe(service) == status for service in services),
        f"/readyz to answer {status}",
    )
