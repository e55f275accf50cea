"""The tests' side of the emulator: AWS clients, the call log, and fault rules."""

import json
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import boto3
import botocore.config
import botocore.session

from emulator.calls import Call, Match
from emulator.identity import static_key
from emulator.rules import Effect
from harness.net import free_port, http, listening
from harness.paths import ROOT, clean_environment
from harness.process import Process
from harness.waiting import DEADLINE, wait_until

_SESSION_LOCK = threading.Lock()  # boto3's clients are thread-safe, but making them is not.


@dataclass(frozen=True)
class Cloud:
    url: str

    def environment(self, account: str) -> dict[str, str]:
        """What points a program at the emulator, with credentials of `account`."""
        return {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": static_key(account),
            "AWS_SECRET_ACCESS_KEY": "emulated-secret-access-key",
            "AWS_REGION": "us-east-1",
            "AWS_DEFAULT_REGION": "us-east-1",
        }

    def client(self, service: str, account: str, region: str = "us-east-1") -> Any:
        with _SESSION_LOCK:
            return _client(self.url, service, account, region)

    def organize(self, *accounts: str) -> None:
        """Puts accounts in one AWS Organization, within which RAM sends no invitations."""
        self.control("organize", accounts=accounts)

    @contextmanager
    def lagging(self, account: str) -> Iterator[None]:
        """Meanwhile the account sees neither invitations nor what is shared with it."""
        self.control("lag", account=account)
        try:
            yield
        finally:
            self.control("catch-up", account=account)

    @contextmanager
    def route53_limits(self, account: str) -> Iterator[None]:
        """Meanwhile the account has Route 53's allowance of calls and of changes, at first full."""
        self.control("limit-route53", account=account, is_limited=True)
        try:
            yield
        finally:
            self.control("limit-route53", account=account, is_limited=False)

    @contextmanager
    def pending_changes(self, account: str) -> Iterator[None]:
        """Meanwhile the account's new Route 53 changes stay `PENDING`."""
        self.control("hold-changes", account=account, is_held=True)
        try:
            yield
        finally:
            self.control("hold-changes", account=account, is_held=False)

    def mark(self) -> int:
        """The current position in the call log."""
        return int(self.control("mark"))

    def calls(self, match: Match, since: int = 0) -> list[Call]:
        """In the order in which they took effect."""
        return [Call(**call) for call in self.control("calls", match=vars(match), since=since)]

    def expired(self, access_key: str) -> bool:
        return bool(self.control("expired", access_key=access_key))

    def add_rule(self, match: Match, effect: Effect, skip: int, times: int | None) -> "Rule":
        rule = self.control("add-rule", match=vars(match), effect=effect, skip=skip, times=times)
        return Rule(self, rule, match)

    def control(self, command: str, **arguments: object) -> Any:
        _, reply = http("POST", f"{self.url}/_control/{command}", json.dumps(arguments).encode())
        return json.loads(reply)


@dataclass(frozen=True)
class Rule:
    """An active fault rule. As a context manager, it is lifted on leaving."""

    cloud: Cloud
    id: str
    match: Match

    def caught(self) -> list[Call]:
        return [Call(**call) for call in self.cloud.control("caught", rule=self.id)]

    def wait(self, count: int = 1, timeout: float = DEADLINE) -> Call:
        """Returns the `count`th call that the rule has refused or begun to hold."""
        what = f"call {count} of {self.match}"
        return wait_until(lambda: self.caught()[count - 1 :], what, timeout)[0]

    def lift(self) -> None:
        """Releases the held calls, and catches no more."""
        self.cloud.control("lift", rule=self.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.lift()


@contextmanager
def emulator(folder: Path) -> Iterator[Cloud]:
    folder.mkdir(parents=True)
    port = free_port()
    env = {
        **clean_environment(folder),
        "PYTHONPATH": str(ROOT / "tests"),
        "MOTO_DISABLE_GLOBAL_CORS": "true",
    }
    command = [sys.executable, "-m", "emulator", str(port)]
    with Process("emulator", command, folder=folder, env=env) as process:
        process.wait_until(lambda: listening(port), "it listened")
        yield Cloud(f"http://127.0.0.1:{port}")


@cache
def _client(url: str, service: str, account: str, region: str) -> Any:
    return _session().client(
        service,
        endpoint_url=url,
        region_name=region,
        aws_access_key_id=static_key(account),
        aws_secret_access_key="emulated-secret-access-key",
        config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}),
    )


@cache
def _session() -> Any:
    """A session that reads neither the user's AWS files nor their choice of profile."""
    unset = (None, None, None, None)
    nowhere = (None, None, os.devnull, None)
    variables = {"profile": unset, "config_file": nowhere, "credentials_file": nowhere}
    return boto3.Session(botocore_session=botocore.session.Session(variables))
