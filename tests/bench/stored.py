"""What `cancel`, an account's history and an idle fleet cost, with ten times as much stored."""

import json
import time
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import psutil

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.resources import user
from harness.services import BUCKET
from harness.waiting import wait_until

IDLE_SECONDS = 10
LIVE = {"env": "live"}


class Contender:
    """Its rollouts all wait for a paused canary. The account `staging` has no part in them."""

    def __init__(self, fleet: Fleet, rollouts: int, accounts: int) -> None:
        self._fleet, self._rollouts, files = fleet, rollouts, 10 * rollouts
        self.history = Series(f"{files} files of history", "s")
        self.cancel = Series(f"{rollouts} rollouts", "s")
        self.idle = Series(f"{rollouts} rollouts", "ms a second")

        fleet.add_accounts(*(f"account{number}" for number in range(accounts)), labels=LIVE)
        fleet.configure(
            accounts={"dev": {"labels": LIVE | {"ring": "canary"}}},
            rollout={"waves": [{"ring": "canary"}]},
        )
        self._write_history(files)
        services = [fleet.dispatcher(), fleet.worker(), fleet.redis.process]
        self._processes = [psutil.Process(it.pid) for it in services if it]
        wait_until(lambda: any("history_index/cursor" in it for it in self._keys()), "the index")

    def read_history(self) -> None:
        with self.history.timing():
            assert self._fleet.history("prod") == [("sre", "pause")]

    def start_rollouts(self) -> None:
        fleet, rollouts = self._fleet, self._rollouts
        for scope in ("dev", "staging"):
            fleet.client.ask("stack.pause", scope=scope)
        for number in range(rollouts):
            # Nobody listens for the results, which would only measure the client.
            event = {
                "kind": "iam_user",
                "name": f"user{number}",
                "spec": {"access": [{"accounts": LIVE}]},
            }
            assert fleet.submit(event, flags=["--no-wait"]).code == 0
        wait_until(lambda: self._stalled() == rollouts, "every rollout to wait", TIMEOUT)
        wait_until(lambda: not fleet.redis.client.exists("tfleet:1:outbox"), "the results", TIMEOUT)

    def sample(self) -> None:
        fleet = self._fleet
        fleet.client.put(user("ann", "staging")).result()
        with self.cancel.timing():
            assert fleet.tfleet("cancel", "staging").code == 0
        before = self._cpu_seconds()
        time.sleep(IDLE_SECONDS)
        self.idle.samples.append(1000 * (self._cpu_seconds() - before) / IDLE_SECONDS)

    def _write_history(self, files: int) -> None:
        start = datetime.now(UTC) - timedelta(days=2)
        for number in range(files):
            at = start + timedelta(seconds=5 * number)
            scope = "dev" if number else "prod"
            entry = {
                "at": at.isoformat(),
                "sequence": 0,
                "actor": "sre",
                "action": "pause",
                "scopes": [scope],
            }
            key = f"{self._fleet.name}/history/{at:%Y-%m-%d/%H%M%S}.000-{number:032}.jsonl"
            self._fleet.s3.put_object(
                Bucket=BUCKET, Key=key, Body=f'{{"format": 1}}\n{json.dumps(entry)}\n'
            )

    def _keys(self) -> list[str]:
        listed = self._fleet.s3.list_objects_v2(
            Bucket=BUCKET, Prefix=f"{self._fleet.name}/history_index/"
        )
        return [it["Key"] for it in listed.get("Contents", [])]

    def _stalled(self) -> int:
        return sum(
            '"stalled"' in str(it) for it in self._fleet.redis.client.hvals("tfleet:1:rollouts")
        )

    def _cpu_seconds(self) -> float:
        return sum(
            it.user + it.system for it in (process.cpu_times() for process in self._processes)
        )


def measure(setup: Setup) -> list[Figure]:
    rollouts, accounts = setup.size(200, 20), setup.size(1000, 10)
    with ExitStack() as stack:
        large, small = (
            Contender(stack.enter_context(Fleet(setup.services)), count, accounts)
            for count in (rollouts, rollouts // 10)
        )
        # The newest files are in no index yet, and cost the same however many came before them.
        for _ in range(5 * setup.rounds):
            for contender in (small, large):
                contender.read_history()
        for contender in (small, large):
            contender.start_rollouts()
        for _ in range(setup.rounds):
            for contender in (small, large):
                contender.sample()
    goal = RatioAtMost(1.5, 1.1)
    return [
        Figure("Cancel one account's work", large.cancel, small.cancel, goal),
        Figure("The history of a quiet account", large.history, small.history, goal),
        Figure(
            "An idle fleet: CPU of a dispatcher, a worker and Redis", large.idle, small.idle, goal
        ),
    ]
