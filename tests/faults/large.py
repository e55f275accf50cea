"""Events that are past a limit, for a fleet of 1,000 accounts."""

from collections.abc import Callable

from harness.account import random_account_id
from harness.modules import module
from harness.process import Json
from harness.resources import user
from harness.sandbox import Sandbox
from harness.specs import with_spec

DISPATCHER_MEMORY = 1 << 30
ALL: Json = {"accounts": {"env": "live"}}


def add_live_accounts(sandbox: Sandbox) -> None:
    live = {"region": "eu-west-2", "labels": {"env": "live"}}
    sandbox.configure(accounts={f"a{n}": {"id": random_account_id(), **live} for n in range(1000)})


def _nested(depth: int) -> object:
    return {"a": _nested(depth - 1)} if depth else 0


PAST_A_LIMIT: dict[str, Callable[[], list[Json]]] = {
    "a long key over many faults": lambda: [module("a", files={"k" * 20_000: [{}] * 1000})],
    "a long key over many values": lambda: [module("a", variables={"k" * 100_000: [0] * 20_000})],
    "nested mappings": lambda: [module("a", "#", variables={"a": [_nested(60)] * 18_000})],
    "dependencies in each account": lambda: [
        with_spec(user(f"u{n}", ALL), depends_on=[f"module-{n}" for n in range(20)])
        for n in range(100)
    ],
    "users in each account": lambda: [user(f"u{n}", ALL) for n in range(5000)],
    "mistyped accounts": lambda: [user("ann", *(f"acount-{n}" for n in range(20_000)))],
}
