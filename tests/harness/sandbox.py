"""One test's own accounts, state and configuration, and the tfleet command pointed at them."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

import tomli_w
import yaml

from emulator.calls import Call, Match
from emulator.identity import DEFAULT_ACCOUNT
from emulator.rules import Effect
from harness.account import Account, random_account_id
from harness.cloud import Rule
from harness.net import free_port
from harness.paths import BIN, PROVIDER_MIRROR, clean_environment, tfleet_binary
from harness.process import Json, Process
from harness.services import BUCKET, Services
from harness.waiting import DEADLINE


@dataclass(frozen=True)
class Outcome:
    """How a command ended."""

    code: int
    stdout: str
    stderr: str

    @property
    def lines(self) -> list[Json]:
        """What `--json` printed."""
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def result(self) -> Json:
        assert len(self.lines) == 1, f"expected one result from {self}"
        return self.lines[0]

    @property
    def statuses(self) -> dict[str, str]:
        return {f"{line['account']}/{line['stack']}": line["status"] for line in self.lines}


class Sandbox:
    """A context manager. It starts with the accounts `prod`, `staging` and `dev`."""

    def __init__(self, services: Services) -> None:
        self.name = secrets.token_hex(4)
        self.cloud = services.cloud
        self.folder = services.folder / self.name
        self.folder.mkdir()
        self.binary = tfleet_binary()
        self.home = random_account_id()
        """The account of tfleet's own credentials, which sign its S3 and AssumeRole calls."""
        self.env = clean_environment(self.folder) | self.cloud.environment(self.home)
        # A provider that the mirror lacks is looked for in its registry, which no test may reach.
        self.env |= {
            "HTTPS_PROXY": f"http://127.0.0.1:{free_port()}",
            "NO_PROXY": "127.0.0.1,localhost",
        }
        self.env |= services.env
        self.provider_mirror = services.provider_mirror
        self.processes: list[Process] = []
        self.cleanup = ExitStack()
        self.accounts: dict[str, Account] = {}
        self.config: Json = {
            "state": {"url": f"s3://{BUCKET}/{self.name}"},
            "terraform": {"binary": "tofu", "provider_mirror": str(self.provider_mirror)},
            "worker": {"data_dir": str(services.data_dir)},
        }
        self.outside = self.folder / "outside"
        """Where a module's code can leave a sign for the test, or wait for one."""
        self.outside.mkdir()
        # The mirror may hold scripts that start the providers there.
        paths = {"read_paths": [str(PROVIDER_MIRROR)], "write_paths": [str(self.outside)]}
        self.config["modules"] = paths
        self._numbers = count(1)
        self._began = self.cloud.mark()
        self.prod, self.staging, self.dev = self.add_accounts("prod", "staging", "dev")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in reversed(self.processes):
            process.close()
        self.cleanup.close()

    # Configuration

    def configure(self, **sections: Json | None) -> None:
        """Changes tfleet.toml for whatever starts from now on. `None` removes a key."""
        self.config = merged(self.config, sections)
        (self.folder / "tfleet.toml").write_text(tomli_w.dumps(self.config))

    def add_accounts(self, *names: str, **settings: object) -> list[Account]:
        added = [Account(name, self.cloud) for name in names]
        self.accounts |= {account.name: account for account in added}
        self.configure(
            accounts={
                a.name: {"id": a.id, "region": "eu-west-2", "assume_role": a.role, **settings}
                for a in added
            }
        )
        return added

    def set_deletion(self, policy: str) -> None:
        self.configure(accounts={name: {"deletion": policy} for name in self.accounts})

    def write(self, *resources: Json) -> Path:
        path = self.folder / f"resources-{next(self._numbers)}.yaml"
        path.write_text(yaml.safe_dump_all(resources, sort_keys=False))
        return path

    def wrap_terraform(self, prelude: str) -> str:
        """A `terraform.binary` that runs some shell, with the subcommand in `$1`, before tofu."""
        path = self.folder / f"tofu-{next(self._numbers)}"
        path.write_text(f'#!/bin/sh\n{prelude}\nexec "{BIN}/tofu" "$@"\n')
        path.chmod(0o755)
        return str(path)

    # Commands

    def spawn(
        self,
        name: str,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
    ) -> Process:
        """Starts any program in this sandbox's environment, and ends it with the sandbox."""
        process = Process(
            f"{name}-{next(self._numbers)}",
            command,
            folder=self.folder,
            env={**self.env, **(env or {})},
            cwd=cwd,
        )
        self.processes.append(process)
        return process

    def start(
        self, *arguments: str | Path, env: Mapping[str, str] | None = None, **overrides: Json
    ) -> Process:
        """Starts tfleet. `overrides` are configuration sections for this process alone."""
        env = dict(env or {})
        if overrides:
            path = self.folder / f"tfleet-{next(self._numbers)}.toml"
            path.write_text(tomli_w.dumps(merged(self.config, overrides)))
            env["TFLEET_CONFIG"] = str(path)
        name = re.sub(r"\W", "", str(arguments[0])) if arguments else "tfleet"
        return self.spawn(name, [self.binary, *arguments], env)

    def tfleet(
        self,
        *arguments: str | Path,
        env: Mapping[str, str] | None = None,
        timeout: float = DEADLINE,
        **overrides: Json,
    ) -> Outcome:
        return finish(self.start(*arguments, env=env, **overrides), timeout)

    def run(self, *resources: Json, flags: Sequence[str] = (), **overrides: Any) -> Outcome:
        return self.tfleet("run", self.write(*resources), "--json", *flags, **overrides)

    def render(self, *resources: Json) -> dict[str, Json]:
        """Terraform's configuration, under `<account>/<stack>`."""
        rendered = self.tfleet("render", self.write(*resources))
        assert rendered.code == 0, rendered
        return dict(json.loads(rendered.stdout))

    def assert_converged(self, *resources: Json, **overrides: Any) -> None:
        """A new plan of every stack that `resources` touch is empty."""
        plan = self.run(*resources, flags=["--dry-run"], **overrides)
        assert plan.code == 0, plan
        assert plan.lines, plan
        assert not any(result["resources"] for result in plan.lines), plan.stdout

    def report(self) -> str:
        return "\n\n".join(f"--- {p.name}\n{p.report()}" for p in self.processes)

    # The bucket

    @property
    def s3(self) -> Any:
        """Signs as nobody's sandbox, so it is neither logged as tfleet nor caught by rules."""
        return self.cloud.client("s3", DEFAULT_ACCOUNT)

    def key(self, account: Account, stack: str, suffix: str = ".tfstate") -> str:
        return f"{self.name}/{account.id}/{stack}{suffix}"

    def stored_keys(self) -> list[str]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=self.name)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def stored(self, account: Account, stack: str, suffix: str = ".tfstate") -> Json | None:
        try:
            found = self.s3.get_object(Bucket=BUCKET, Key=self.key(account, stack, suffix))
        except self.s3.exceptions.NoSuchKey:
            return None
        return dict(json.load(found["Body"]))

    def state(self, account: Account, stack: str) -> Json:
        state = self.stored(account, stack)
        assert state is not None, f"{account.name}/{stack} has no state"
        return state

    # The emulator's log and rules, confined to this sandbox's accounts

    def calls(self, account: Account | None = None, since: int = 0, **match: str) -> list[Call]:
        """`match` is regular expressions for the whole of `service`, `action` and `key`."""
        return self.cloud.calls(self._match(account, match), since or self._began)

    def rule(
        self,
        effect: Effect,
        account: Account | None = None,
        *,
        skip: int = 0,
        times: int | None = None,
        **match: str,
    ) -> Rule:
        rule = self.cloud.add_rule(self._match(account, match), effect, skip, times)
        return self.cleanup.enter_context(rule)

    def _match(self, account: Account | None, match: Mapping[str, str]) -> Match:
        ids = [account.id] if account else [self.home, *(a.id for a in self.accounts.values())]
        return Match(account="|".join(ids), **match)


def finish(process: Process, timeout: float = DEADLINE) -> Outcome:
    code = process.wait(timeout)
    process.close()
    return Outcome(code, process.stdout, process.stderr)


def merged(base: Json, changes: Mapping[str, Any]) -> Json:
    result = dict(base)
    for key, value in changes.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(base.get(key, {}), value)
        else:
            result[key] = value
    return result
