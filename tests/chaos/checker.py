"""The promises, as rules over a history. Each rule yields a sentence for each breach."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from math import inf

from chaos.history import Exchange, History
from chaos.workload import ACCOUNTS, PAUSED_ACCOUNT

type Breaches = Iterator[str]


def answered(history: History) -> Breaches:
    """Every event is accepted, and has a final result from each stack that it touched."""
    for event, exchange in history.exchanges.items():
        if not exchange.answered:
            heard = sorted({result.account for result in exchange.results if result.final})
            yield f"{event} was accepted for {exchange.accepted} and answered by {heard}"


def succeeded(history: History) -> Breaches:
    """Every fault passes and tries are as good as unlimited, so no event fails.

    Only a creation that is in doubt is held.
    """
    for event, exchange in history.exchanges.items():
        for result in set(exchange.results):
            is_expected = result.status in ("superseded", "waiting") or result.reason == "may_exist"
            if not (result.converged or is_expected):
                yield f"{event} was {result.status} in {result.account}: {result.message}"


def one_result(history: History) -> Breaches:
    """A repeated result has the same id. Only a Redis that forgot the first may give another."""
    for event, exchange in history.exchanges.items():
        ids: defaultdict[str, set[str]] = defaultdict(set)
        for result in exchange.results:
            seen = ids[result.account]
            if not result.final or result.id in seen:
                continue
            if seen and not history.lost_data(exchange.sent, result.received):
                yield f"{event} has final results with different ids from {result.account}"
            seen.add(result.id)


def converged(history: History) -> Breaches:
    """The cloud holds the highest revision of each resource, where that says, and nothing else."""
    cloud = {(found.account, found.name): found.revision for found in history.cloud}
    for name, exchanges in history.by_resource().items():
        last = exchanges[-1].change
        for account in (*ACCOUNTS, PAUSED_ACCOUNT):
            present, revision = (account, name) in cloud, cloud.pop((account, name), None)
            if account in last.accounts:
                if revision != last.revision:
                    yield f"{account} should have {last.id}, and has revision {revision}"
            elif present and not _removal_forgotten(history, exchanges, account, revision):
                yield f"{account} still has {name}@{revision} after {last.id}"
    for account, name in cloud:
        yield f"{account} has {name}, which no event named"


def recorded(history: History) -> Breaches:
    """The states hold what the cloud holds."""
    cloud, states = (
        {*history.cloud, *history.made_in_cloud},
        {*history.states, *history.made_in_states},
    )
    for found in cloud - states:
        yield f"{found} is in the cloud and not in a state"
    for found in states - cloud:
        yield f"{found} is in a state and not in the cloud"


def fenced(history: History) -> Breaches:
    """No run writes a state after a later run has taken it over.

    A run's place in line is its first write to the stack, normally of the lock. The takeover is
    complete at its first write of the state: an older write that lands before that is read by it.
    """
    began: dict[tuple[str, str | None], int] = {}
    owners: dict[str, str | None] = {}
    for call in history.writes:
        if call.action != "PutObject" or not re.search(r"\.tfstate(\.tflock)?$", call.key):
            continue
        state = call.key.removesuffix(".tflock")
        place = began.setdefault((state, call.run), call.sequence)
        if call.key == state:
            owner = owners.setdefault(state, call.run)
            if place < began[state, owner]:
                yield f"run {call.run} wrote {state} after run {owner} had taken it over"
            else:
                owners[state] = call.run


def nothing_deleted(history: History) -> Breaches:
    """Each deletion has an event of its own, newer than all that the account had confirmed."""
    resources = history.by_resource()
    spent: Counter[tuple[str, str]] = Counter()
    for call in history.writes:
        if call.action not in ("DeleteUser", "DeleteHostedZone"):
            continue
        account, exchanges = history.account_names[call.account], resources[call.key]
        wanted_here = [e for e in exchanges if account in e.change.accounts]
        floor = max(spent[account, call.key], _confirmed(wanted_here, account, call.time))
        asked = [
            e.change.revision
            for e in exchanges
            if account not in e.change.accounts and e.sent < call.time and e.change.revision > floor
        ]
        if asked:
            spent[account, call.key] = min(asked)
        else:
            yield f"{call.key} was deleted from {account} unasked, in call {call.sequence}"


def nothing_duplicated(history: History) -> Breaches:
    """AWS allows two zones, VPCs or machines of one name."""
    names = Counter((it.account, it.name) for it in history.cloud)
    names.update((it.account, it.name) for it in history.made_in_cloud)
    for (account, name), count in names.items():
        if count > 1:
            yield f"{account} has {name} {count} times"


def stayed_paused(history: History) -> Breaches:
    """What is sent during a pause is not applied until a person ends the pause."""
    for call in history.writes:
        if call.action == "CreateUser" and call.time < history.resumed.get(call.key, 0):
            yield f"{call.key} was created during a pause, in call {call.sequence}"


def no_incident(history: History) -> Breaches:
    """No service exits by itself, no event is rejected, and no person's lock is broken."""
    yield from history.incidents


RULES: list[Callable[[History], Breaches]] = [
    answered,
    succeeded,
    one_result,
    converged,
    recorded,
    fenced,
    nothing_deleted,
    nothing_duplicated,
    stayed_paused,
    no_incident,
]


def check(history: History) -> dict[str, list[str]]:
    """The breaches of each rule that has any."""
    return {rule.__name__: breaches for rule in RULES if (breaches := sorted(rule(history)))}


def _confirmed(exchanges: list[Exchange], account: str, before: float = inf) -> int:
    """The highest revision that the account had answered for, and so has in its manifest."""
    return max(
        (
            exchange.change.revision
            for exchange in exchanges
            for result in exchange.results
            if result.converged and result.account == account and result.received < before
        ),
        default=0,
    )


def _removal_forgotten(
    history: History, exchanges: list[Exchange], account: str, revision: int | None
) -> bool:
    """The one limit to "the highest revision wins".

    A revision outlives Redis only in the manifests of the stacks that answered for it. One that did
    not touch this account, say a delete of a user who was nowhere, can be forgotten after it has
    been answered in full. The account may then hold a lower one, but none lower than it confirmed.
    """
    return (
        history.lost_data(after=exchanges[-1].sent)
        and any(e.change.revision == revision and account in e.change.accounts for e in exchanges)
        and (revision or 0) >= _confirmed(exchanges, account)
    )
