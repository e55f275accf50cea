"""The rules of the layout. Comments and test code are exempt from all of them.

In every crate, imports between sibling modules run one way. A module counts together with all the
modules inside it, and an item belongs to the module that defines it, whoever re-exports it. A
parent and its children are one unit: they may use each other's items.
"""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from layout.modules import Crate, Module, Segments, Target

# Each of the worker's top-level modules imports only those on later lines. The modules that are not
# listed, such as `clock`, come last. `lib.rs` comes first, so nothing may import what it defines.
WORKER_LAYERS = [
    ["service", "local", "inspect"],
    ["runner"],
    ["run"],
    ["drivers"],
    ["families", "dependencies"],
    ["context"],
    ["workspace", "request"],
    ["aws", "store"],
    ["mode", "retry"],
    ["lease", "settings"],
    ["secret_stores"],
    ["error"],
    ["guard"],
]
# The modules in `families` that must not import each other. `run` must not name them either.
FAMILIES = ["route53", "iam", "tgw"]
# `run` serves `tfleet run` too, which has neither Redis nor RabbitMQ.
FLEET_CRATES = ["redis", "tfleet_ledger", "tfleet_broker"]

RANKS: dict[Segments, int] = {
    (name,): rank for rank, names in enumerate(WORKER_LAYERS) for name in names
}
FAMILY_MODULES: list[Segments] = [("families", name) for name in FAMILIES]
KIND_VARIANT = re.compile(r"\b(Kind|Resource)::([A-Z][a-z]\w*|\*)")
TERRAFORM_TYPE = re.compile(r"\baws_[a-z]")
WORD = re.compile(r"[A-Z]?[a-z][a-z0-9]*|[A-Z][A-Z0-9]*(?![a-z])")


def cycles(crate: Crate) -> Iterator[str]:
    """The cycles among sibling modules, each with one import for each of its steps."""
    edges: dict[tuple[Segments, Segments], str] = {}
    for source, target, description in crate.imports():
        if pair := _siblings(source, target.module):
            edges.setdefault(pair, description)
    while cycle := _find_cycle(list(edges)):
        names = " -> ".join("::".join(module) for module in cycle)
        steps = "".join(f"\n  {edges.pop(pair)}" for pair in pairwise(cycle))
        yield f"import cycle in {crate.root.parent}: {names}{steps}"


def worker(crate: Crate) -> Iterator[str]:
    """What breaks the rules that are particular to the worker."""
    for path in (*RANKS, *FAMILY_MODULES):
        if path not in crate.modules:
            yield f"{crate.root}: the layout's rules name {'::'.join(path)}, which does not exist"

    reported = set()
    for source, target, description in crate.imports():
        why = _forbidden_import(source, target)
        if why and (source, why) not in reported:
            reported.add((source, why))
            yield f"{description}: {why}"

    for module in crate.modules.values():
        if module.path[:1] == ("run",):
            for line, name in sorted(set(_forbidden_in_run(module))):
                yield f"{module.file}:{line}: run must not name {name}"


def _siblings(source: Segments, target: Segments) -> tuple[Segments, Segments] | None:
    """The two siblings that contain these modules, or None if one module contains the other."""
    for length in range(1, min(len(source), len(target)) + 1):
        if source[:length] != target[:length]:
            return source[:length], target[:length]
    return None


def _find_cycle(edges: list[tuple[Segments, Segments]]) -> list[Segments]:
    sorter: TopologicalSorter[Segments] = TopologicalSorter()
    for source, target in edges:
        sorter.add(target, source)
    try:
        sorter.prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _forbidden_import(source: Segments, target: Target) -> str | None:
    own, other = source[:1], target.module[:1]
    if own and not other and target.is_item:
        return f"{own[0]} must not import what lib.rs defines"
    if own and own != other and other in RANKS and RANKS[other] <= RANKS.get(own, len(RANKS)):
        return f"{own[0]} must not import {other[0]}"
    own, other = source[:2], target.module[:2]
    if own != other and own in FAMILY_MODULES and other in FAMILY_MODULES:
        return f"the family {own[1]} must not import the family {other[1]}"
    return None


def _forbidden_in_run(module: Module) -> Iterator[tuple[int, str]]:
    for segments, line in module.references:
        if match := KIND_VARIANT.search("::".join(segments)):
            yield line, match[0]
    for kind, text, line in module.tokens:
        if (
            text in FLEET_CRATES
            or text.startswith("aws_sdk_")
            or (kind == "string" and TERRAFORM_TYPE.search(text))
            or any(word.lower() in FAMILIES for word in WORD.findall(text))
        ):
            yield line, text
