"""Plays events and faults on a stage, lets it settle, and completes the history."""

import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from random import Random

from chaos import operator, survey
from chaos.injections import NoTargetError
from chaos.schedule import Fault
from chaos.stage import Stage
from chaos.workload import Change
from harness.waiting import DEADLINE, wait_until

SECONDS_AN_EVENT = 0.05
SECONDS_A_FAULT = 1.7
"""Less than most faults last, so that they overlap."""
RETRY_FOR = 20
"""For how many seconds a fault that misses is tried again."""


def play(stage: Stage, changes: list[Change], faults: list[Fault]) -> int:
    """Gives the number of faults that injected."""
    length = max(len(changes) * SECONDS_AN_EVENT, len(faults) * SECONDS_A_FAULT)
    start = time.monotonic()

    def wait_for(share: float) -> None:
        due = start + share * length
        stage.publisher.listen_until(lambda: time.monotonic() >= due, "the next event", DEADLINE)

    def inject(fault: Fault) -> bool:
        time.sleep(max(start + fault.at * length - time.monotonic(), 0))
        began = time.monotonic()
        injected = _retry(stage, fault)
        ended = f"until {time.monotonic() - start:.1f}" if injected else "missed"
        print(f"{began - start:6.1f} s  {fault.inject.__name__} ({ended})", file=sys.stderr)
        return injected

    # Each fault is handed to a thread just before its time, so an interrupt waits for few.
    waiting, injections = list(faults), list[Future[bool]]()
    with ThreadPoolExecutor(max_workers=len(faults) + 1) as threads:
        for number, change in enumerate(changes, 1):
            share = number / len(changes)
            while waiting and waiting[0].at <= share:
                injections.append(threads.submit(inject, waiting.pop(0)))
            wait_for(share)
            stage.publisher.send(change)
        stage.publisher.listen_until(
            lambda: all(each.done() for each in injections), "the last repair", 2 * DEADLINE
        )
    injected = sum(each.result() for each in injections)

    _settle(stage)
    _observe(stage)
    return injected


def _retry(stage: Stage, fault: Fault) -> bool:
    random, deadline = Random(fault.seed), time.monotonic() + RETRY_FOR
    while time.monotonic() < deadline:
        with suppress(NoTargetError):
            fault.inject(stage, random)
            return True
        time.sleep(0.25)
    return False


def _settle(stage: Stage) -> None:
    publisher = stage.publisher
    for service in (*stage.dispatchers, *stage.workers):
        stage.revive(service)

    def is_answered() -> bool:
        if publisher.unanswered():
            operator.settle_doubts(stage.fleet)
            time.sleep(1)
        return not publisher.unanswered()

    with suppress(TimeoutError):  # The checker names those that are left.
        publisher.listen_until(is_answered, "every answer", DEADLINE)

    def busy() -> list[str]:
        operator.settle_doubts(stage.fleet)
        return [name for name, stack in stage.fleet.status().items() if stack["phase"] != "idle"]

    # Work that follows from a rebuild has no event to wait on.
    try:
        wait_until(lambda: not busy(), "idleness", DEADLINE / 2)
    except TimeoutError:
        stage.history.incidents.append(f"{busy()} never came to rest")
    for service in (*stage.dispatchers, *stage.workers):
        stage.revive(service)
        service.process.stop()
    queue = stage.fleet.client.reply_queue
    publisher.listen_until(lambda: not stage.fleet.client.depth(queue), "late replies", DEADLINE)


def _observe(stage: Stage) -> None:
    fleet, history = stage.fleet, stage.history
    history.writes = [call for call in fleet.calls() if call.writes and call.status < 300]
    for account in fleet.accounts.values():
        history.cloud += survey.in_cloud(account)
        history.states += survey.in_states(fleet, account)
        history.made_in_cloud += survey.made_in_cloud(account)
        history.made_in_states += survey.made_in_states(fleet, account)
    history.cloud += survey.counted(history.made_in_cloud)
    history.states += survey.counted(history.made_in_states)
