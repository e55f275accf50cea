"""Reads the cloud and the states, once all is quiet."""

from collections import Counter
from collections.abc import Iterator

from chaos.history import Found, Made
from chaos.workload import CLUSTERS, MODULES, ZONES
from harness.account import Account
from harness.fleet import Fleet
from harness.process import Json


def in_cloud(account: Account) -> Iterator[Found]:
    for name in account.users():
        yield Found(account.name, name, _number(account.tags(name).get("revision")))
    zones = account.zones()
    for name in zones:
        values = account.values(name) if zones.count(name) == 1 else {}
        [text] = values.get((f"revision.{name}", "TXT"), [""])
        yield Found(account.name, name, _number(text))


def in_states(fleet: Fleet, account: Account) -> Iterator[Found]:
    for user in _objects(fleet.stored(account, "iam"), "aws_iam_user"):
        yield Found(account.name, user["name"], _number((user["tags"] or {}).get("revision")))
    for name in ZONES:
        state = fleet.stored(account, f"route53/{name}")
        records = _objects(state, "aws_route53_record")
        texts = [it["records"][0] for it in records if it["type"] == "TXT"]
        for _ in _objects(state, "aws_route53_zone"):
            yield Found(account.name, name, _number(texts[0] if texts else None))


def made_in_cloud(account: Account) -> list[Made]:
    names = account.vpcs() | account.machines()
    return [Made(account.name, name, id) for id, name in names.items() if _owner(name)]


def made_in_states(fleet: Fleet, account: Account) -> list[Made]:
    stacks = [(f"module/{name}", "aws_vpc") for name in MODULES]
    stacks += [(f"cluster/{name}", "aws_instance") for name in CLUSTERS]
    return [
        Made(account.name, (it.get("tags") or {}).get("Name", ""), it["id"])
        for stack, type in stacks
        for it in _objects(fleet.stored(account, stack), type)
    ]


def counted(made: list[Made]) -> Iterator[Found]:
    """A module's or a cluster's revision is the number of its objects' names."""
    names = {(it.account, it.name) for it in made}
    for (account, owner), count in Counter((it, _owner(name)) for it, name in names).items():
        yield Found(account, owner, count)


def _owner(name: str) -> str:
    return next((it for it in MODULES | CLUSTERS if name.startswith(f"{it}-")), "")


def _objects(state: Json | None, type: str) -> list[Json]:
    resources = [r for r in (state["resources"] if state else []) if r["type"] == type]
    return [instance["attributes"] for r in resources for instance in r["instances"]]


def _number(text: str | None) -> int | None:
    return int(text.strip('"')) if text else None
