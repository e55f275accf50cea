"""A child process whose output is kept in files, and which cannot outlive the harness."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, Self

import psutil

from harness.waiting import DEADLINE, wait_until

type Json = dict[str, Any]


class Process:
    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        folder: Path,
        env: Mapping[str, str],
        cwd: Path | None = None,
    ) -> None:
        """Output goes to `<folder>/<name>.out` and `.err`, after that of any earlier start."""
        self.name = name
        self.env = env
        self.command = [str(part) for part in command]
        self._out, self._err = folder / f"{name}.out", folder / f"{name}.err"
        self._records: list[Json] = []
        self._parsed = 0
        self._seen: set[psutil.Process] = set()
        with self._out.open("ab") as out, self._err.open("ab") as err:
            # In a session of its own Ctrl-C does not reach it, so teardown keeps its order.
            self._child = subprocess.Popen(
                self.command,
                cwd=cwd or folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self.pid = self._child.pid
        self._closed = False
        _reaper().write(f"+{self.pid}\n".encode())

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def stdout(self) -> str:
        return self._out.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._err.read_text(errors="replace")

    def logs(self, message: str = "", **fields: object) -> list[Json]:
        """The JSON log lines that contain `message` and have `fields`, their span's included."""
        with self._err.open("rb") as err:
            err.seek(self._parsed)
            whole_lines, newline, _ = err.read().rpartition(b"\n")
        self._parsed += len(whole_lines) + len(newline)
        for line in whole_lines.splitlines():
            if line.startswith(b'{"'):
                record = json.loads(line)
                self._records.append({**record.get("span", {}), **record})
        return [
            record
            for record in self._records
            if message in record.get("message", "") and fields.items() <= record.items()
        ]

    def wait_for_log(
        self, message: str, *, count: int = 1, timeout: float = DEADLINE, **fields: object
    ) -> Json:
        """Returns the `count`th such line."""
        return self.wait_until(
            lambda: self.logs(message, **fields)[count - 1 :], f"{message!r} {fields}", timeout
        )[0]

    def wait_until[T](
        self, condition: Callable[[], T | None], what: str, timeout: float = DEADLINE
    ) -> T:
        """Like `waiting.wait_until`, but gives up as soon as this process has ended."""

        def check() -> T | None:
            was_running = self.running
            if (value := condition()) or was_running:
                return value
            raise RuntimeError(f"{self.name} ended before {what}\n{self.report()}")

        return wait_until(check, f"{self.name}: {what}", timeout)

    def wait(self, timeout: float = DEADLINE) -> int:
        # With a timeout, Popen polls, and would add up to 50 ms to what a benchmark measures.
        waiter = threading.Thread(target=self._child.wait, daemon=True)
        waiter.start()
        waiter.join(timeout)
        if waiter.is_alive():
            raise subprocess.TimeoutExpired(self.command, timeout)
        return self._child.returncode

    def descendants(self) -> list[psutil.Process]:
        found: list[psutil.Process] = []
        if self.running:
            with suppress(psutil.NoSuchProcess):
                found = psutil.Process(self.pid).children(recursive=True)
        self._seen.update(found)
        return [process for process in found if alive(process)]

    def providers(self) -> set[psutil.Process]:
        return self.named("terraform-provider")

    def named(self, prefix: str) -> set[psutil.Process]:
        """The descendants whose program's name starts with `prefix`."""
        found = set()
        for process in self.descendants():
            with suppress(psutil.NoSuchProcess):
                if process.name().startswith(prefix):
                    found.add(process)
        return found

    def signal(self, number: signal.Signals) -> None:
        """Signals this process alone: what becomes of its children is up to it."""
        self.descendants()  # Recorded for `close`, while they can still be found.
        self._child.send_signal(number)

    def stop(self, timeout: float = DEADLINE) -> int:
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        self.wait()

    def close(self) -> None:
        """Ends this process and every descendant that it is known to have had."""
        if self._closed:
            return
        if self.running:
            self.descendants()
            os.killpg(self.pid, signal.SIGKILL)
        for process in self._seen:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.wait()
        self._closed = True
        _reaper().write(f"-{self.pid}\n".encode())

    def report(self, lines: int = 60) -> str:
        tails = (text.splitlines()[-lines:] for text in (self.stdout, self.stderr))
        status = "running" if self.running else f"exit {self._child.returncode}"
        heading = f"$ {' '.join(self.command)}  [{status}]"
        return "\n".join([heading, *(line[:2000] for tail in tails for line in tail)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def alive(process: psutil.Process) -> bool:
    """A zombie counts as dead: in a container, nothing may be there to collect orphans."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@cache
def _reaper() -> IO[bytes]:
    reaper = subprocess.Popen(
        [sys.executable, "-I", "-S", Path(__file__).with_name("reaper.py")],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    assert reaper.stdin is not None
    return reaper.stdin
