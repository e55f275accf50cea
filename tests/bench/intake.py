"""The cost of taking in a small event, with 10,000 stacks stored and with a tenth as many."""

import random
import time
from contextlib import ExitStack

import psutil

from bench.common import TIMEOUT, Setup
from bench.figures import Figure, RatioAtMost, Series
from harness.fleet import Fleet
from harness.process import Json
from harness.resources import put_event, record, zone

ZONES_AN_ACCOUNT = 10


class Contender:
    """A dispatcher and no worker, so that every stored stack is also a backlog."""

    def __init__(self, fleet: Fleet, accounts: int) -> None:
        label = f"{accounts} accounts and {accounts * ZONES_AN_ACCOUNT} stacks stored"
        self.wall, self.cpu = Series(label, "ms"), Series(label, "ms")
        self._client = fleet.client
        self._names = [f"account{number}" for number in range(accounts)]
        self._chance = random.Random(1)
        fleet.add_accounts(*self._names)
        assert fleet.redis.process is not None
        self._processes = [psutil.Process(p.pid) for p in (fleet.dispatcher(), fleet.redis.process)]

        zones = range(ZONES_AN_ACCOUNT)
        self._send([put_event(*(self._zone(name, n) for n in zones)) for name in self._names])
        assert len(fleet.status()) == accounts * ZONES_AN_ACCOUNT

    def sample(self, count: int) -> None:
        events = [
            put_event(self._zone(name, self._chance.randrange(ZONES_AN_ACCOUNT)))
            for name in self._chance.choices(self._names, k=count)
        ]
        cpu, wall = self._cpu_seconds(), time.perf_counter()
        self._send(events)
        self.wall.samples.append(1000 * (time.perf_counter() - wall) / count)
        self.cpu.samples.append(1000 * (self._cpu_seconds() - cpu) / count)

    def _zone(self, account: str, number: int) -> Json:
        content = record("@", "TXT", str(self._chance.random()))
        return zone(f"zone{number}.example", content, account=account)

    def _send(self, events: list[Json]) -> None:
        for sent in [self._client.send(event, confirm=False) for event in events]:
            sent.accepted(TIMEOUT)

    def _cpu_seconds(self) -> float:
        times = [process.cpu_times() for process in self._processes]
        return sum(spent.user + spent.system for spent in times)


def measure(setup: Setup) -> list[Figure]:
    accounts = setup.size(1000, 20)
    with ExitStack() as stack:
        large, small = (
            Contender(stack.enter_context(Fleet(setup.services)), count)
            for count in (accounts, accounts // 10)
        )
        for _ in range(setup.rounds):
            for contender in (small, large):
                contender.sample(setup.size(1000, 100))

    goal = RatioAtMost(1.5, 1.1)
    return [
        Figure("Intake of a small event: time", large.wall, small.wall, goal),
        # The client and the broker cost the same on both sides, and could hide a difference.
        Figure("Intake of a small event: dispatcher's and Redis's CPU", large.cpu, small.cpu, goal),
    ]
