"""A dispatcher or a worker, which is restarted after each crash."""

import threading
import time
from pathlib import Path

from faults.proxy import Proxy
from harness.fleet import Fleet
from harness.net import free_port
from harness.process import Json, Process
from harness.waiting import DEADLINE, wait_until


class Service:
    process: Process

    def __init__(self, fleet: Fleet, command: str, **overrides: Json) -> None:
        self.turn = threading.Lock()
        """Held by the one fault that is at work on it."""
        self._fleet = fleet
        self._command = command
        self._overrides = overrides
        self.start()

    def start(self) -> None:
        """Retries like a supervisor, since a service exits if RabbitMQ or Redis is unreachable."""
        deadline = time.monotonic() + DEADLINE
        while not self._try_to_start():
            if time.monotonic() > deadline:
                raise TimeoutError(f"it never starts\n{self.process.report()}")
            time.sleep(0.5)

    def crash(self, downtime: float) -> None:
        self.process.kill()
        time.sleep(downtime)
        self.start()

    def _try_to_start(self) -> bool:
        process = self.process = self._fleet.start(self._command, env=None, **self._overrides)
        ready = f"{self._command} ready"
        wait_until(lambda: not process.running or process.logs(ready), ready)
        return process.running


class Dispatcher(Service):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__(fleet, "dispatcher", http={"listen": f"127.0.0.1:{free_port()}"})


class Worker(Service):
    """It has its own proxy to Redis, and a folder that its successors inherit."""

    def __init__(self, fleet: Fleet, disk: Path) -> None:
        self.disk = disk
        self.link = fleet.cleanup.enter_context(Proxy(fleet.redis.port))
        super().__init__(
            fleet,
            "worker",
            worker={"data_dir": str(disk / "data")},
            redis={"url": fleet.redis.url_at(self.link.port)},
        )

    def runs(self, run: str) -> bool:
        return run in self.process.stderr
