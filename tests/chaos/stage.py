"""Two dispatchers and three workers, with a RabbitMQ, a Redis and a cloud of their own."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from chaos.history import History
from chaos.publisher import Publisher
from chaos.service import Dispatcher, Service, Worker
from chaos.workload import PAUSED_ACCOUNT
from emulator.identity import DEFAULT_ACCOUNT
from faults.disk import CannotMountError, small_disk
from faults.settings import with_short_intervals
from harness.cloud import emulator
from harness.fleet import Fleet
from harness.network import Vpc
from harness.rabbitmq import Node, RabbitMQ
from harness.services import BUCKET, Services


@dataclass
class Stage:
    fleet: Fleet
    rabbitmq: Node
    dispatchers: list[Dispatcher]
    workers: list[Worker]
    publisher: Publisher
    history: History
    # Faults overlap, but two on one server would undo each other's repairs.
    rabbitmq_turn: threading.Lock = field(default_factory=threading.Lock)
    redis_turn: threading.Lock = field(default_factory=threading.Lock)
    pause_turn: threading.Lock = field(default_factory=threading.Lock)

    def revive(self, service: Service) -> None:
        """Each fault restarts what it kills, so a service that is found dead died by itself."""
        if not service.process.running:
            self.history.incidents.append(f"{service.process.name} exited by itself")
            service.start()


@contextmanager
def running_stage(folder: Path, binary: Path) -> Iterator[Stage]:
    with ExitStack() as stack:
        cloud = stack.enter_context(emulator(folder / "emulator"))
        cloud.client("s3", DEFAULT_ACCOUNT).create_bucket(Bucket=BUCKET)
        [node] = stack.enter_context(RabbitMQ(folder / "rabbitmq")).nodes
        disks = [folder / f"disk{number}" for number in range(3)]
        for disk in disks:
            with suppress(CannotMountError):  # It is then a plain folder, and is never filled.
                stack.enter_context(small_disk(disk))

        # A backup copies Redis's files, which a rewrite would replace in mid-copy.
        redis_config = {"auto-aof-rewrite-percentage": "0"}
        fleet = Fleet(Services(node.broker, cloud, folder), redis_config=redis_config)
        fleet.binary = binary
        with_short_intervals(stack.enter_context(fleet)).configure(
            # Tries are bounded, and bad luck must not use them up: every event is to succeed.
            worker={"max_attempts": 1000, "concurrency": 3, "drain": "1s"},
            terraform={"interrupt_grace": "5s"},
            broker={"timeout": "3s"},
        )
        # With no key that is newer than format 1, so that any release can be put to the test.
        fleet.configure(http=None, modules=None)
        fleet.configure(modules={"allow_inline": True})
        fleet.add_accounts(PAUSED_ACCOUNT)
        subnets = list(Vpc.create(fleet.dev, "10.1.0.0/16").subnets())
        history = History(account_names={a.id: a.name for a in fleet.accounts.values()})
        yield Stage(
            fleet,
            node,
            [Dispatcher(fleet) for _ in range(2)],
            [Worker(fleet, disk) for disk in disks],
            Publisher(fleet.client, history, subnets),
            history,
        )
