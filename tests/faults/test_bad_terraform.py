"""Terraform misbehaves in ways that the real one will not show on demand."""

import psutil
import pytest

from faults.checks import assert_all_die, assert_settled, succeeds
from harness.resources import user
from harness.waiting import wait_until

ATTEMPTS = 2
FAILING = user("cursed", "dev")


def misbehave(fleet, shell, **terraform):
    """Runs `shell` before each apply of the failing user. It may add process ids to `$pids`."""
    pids = fleet.folder / "pids"
    prelude = f'pids="{pids}"\nif [ "$1" = apply ] && grep -qs cursed ./*.tf.json; then {shell}; fi'
    fleet.configure(
        terraform={"binary": fleet.wrap_terraform(prelude), **terraform},
        # With one slot, any later run shows that the slot was freed.
        worker={"concurrency": 1, "max_attempts": ATTEMPTS},
    )
    return lambda: [int(pid) for pid in pids.read_text().split()]


def assert_gone(pids):
    if lingering := [psutil.Process(pid) for pid in pids if psutil.pid_exists(pid)]:
        assert_all_die(lingering)


def assert_healthy(fleet, worker):
    def zombies():
        children = psutil.Process(worker.pid).children()
        return [child for child in children if child.as_dict(["status"])["status"] == "zombie"]

    succeeds(fleet.client.put(user("ann")))
    wait_until(lambda: not zombies(), "the worker to collect its children")
    assert_settled(fleet, user("ann"))


@pytest.mark.parametrize(
    ("shell", "limits", "reason"),
    [
        pytest.param(
            "trap '' INT TERM; exec sleep 600",
            {"timeout": "15s", "interrupt_grace": "500ms"},
            "timeout",
            id="hangs",
            marks=pytest.mark.slow,
        ),
        pytest.param("kill -s KILL $$", {}, "terraform_crashed", id="is killed for memory"),
    ],
)
def test_a_run_fails_after_bounded_tries_if_terraform(fleet, shell, limits, reason):
    pids = misbehave(fleet, f'echo $$ >>"$pids"; {shell}', **limits)
    [worker] = fleet.up()

    result = fleet.client.put(FAILING).result()

    assert (result["status"], result["reason"]) == ("failed", reason)
    assert len(pids()) == result["attempts"] <= ATTEMPTS
    assert fleet.dev.users() == set()
    assert_gone(pids())
    assert_healthy(fleet, worker)


def test_a_child_that_holds_terraforms_pipes_neither_holds_the_run_nor_survives_it(fleet):
    pids = misbehave(fleet, 'sleep 600 & echo $! >>"$pids"')
    [worker] = fleet.up()

    succeeds(fleet.client.put(FAILING))

    assert fleet.dev.users() == {"cursed"}
    assert_gone(pids())
    assert_healthy(fleet, worker)


def test_a_job_that_kills_every_worker_fails_after_bounded_tries(fleet):
    misbehave(fleet, "kill -s KILL $PPID; exit 1")
    fleet.dispatcher()
    sent = fleet.client.put(FAILING)

    for _ in range(ATTEMPTS):
        assert fleet.worker().wait() == -9
    survivor = fleet.worker()

    result = sent.result()
    assert (result["status"], result["reason"]) == ("failed", "worker_crashed")
    assert fleet.dev.users() == set()
    assert fleet.stored(fleet.dev, "iam", ".tfstate.tflock") is None
    assert_healthy(fleet, survivor)
