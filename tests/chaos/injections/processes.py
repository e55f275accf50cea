"""Faults of workers, dispatchers and terraform."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random
from signal import SIGCONT, SIGSTOP

import psutil

from chaos.injections import NoTargetError
from chaos.service import Service, Worker
from chaos.stage import Stage
from chaos.workload import CLUSTERS, MODULES
from emulator.calls import Call
from faults.checks import STATE
from faults.disk import filled
from faults.settings import LEASE_SECONDS
from harness.cloud import Rule
from harness.waiting import wait_until

CALL_TIMEOUT = 5
"""How long a fault waits for the AWS call that triggers it, in seconds."""


def kill_worker(stage: Stage, random: Random) -> None:
    with _one_of(stage.workers, stage, random) as worker:
        worker.crash(downtime=random.uniform(0, 1))


def kill_worker_that_has_just_created(stage: Stage, random: Random) -> None:
    with stage.fleet.rule("hold_after", action="CreateUser", times=1) as rule:
        account = stage.fleet.accounts[stage.history.account_names[_caught(rule).account]]
        lock = stage.fleet.stored(account, "iam", ".tfstate.tflock")
        with _one_of(_running(stage, lock and lock["ID"]), stage, random) as worker:
            worker.crash(downtime=0)


def cut_short_a_module_s_or_a_cluster_s_apply(stage: Stage, random: Random) -> None:
    """Either a creation's answer is on its way, or all were seen and no state has them yet."""
    fleet = stage.fleet
    action = random.choice(["CreateVpc|RunInstances", "DescribeAvailabilityZones|RunInstances"])
    with fleet.rule("hold_after", action=action, times=1) as rule:
        account = fleet.accounts[stage.history.account_names[_caught(rule).account]]
        stacks = [f"module/{it}" for it in MODULES] + [f"cluster/{it}" for it in CLUSTERS]
        locks = filter(None, (fleet.stored(account, it, ".tfstate.tflock") for it in stacks))
        workers = [worker for lock in locks for worker in _running(stage, lock["ID"])]
        with _one_of(workers, stage, random) as worker:
            if random.random() < 0.5:
                worker.crash(downtime=0)
            else:
                worker.link.cut()
                time.sleep(1.5 * LEASE_SECONDS)
                worker.link.restore()


def terminate_worker(stage: Stage, random: Random) -> None:
    with _one_of(stage.workers, stage, random) as worker:
        if (code := worker.process.stop()) != 0:
            stage.history.incidents.append(f"{worker.process.name} exited {code} at SIGTERM")
        worker.start()


def freeze_worker(stage: Stage, random: Random) -> None:
    with _one_of(stage.workers, stage, random) as worker, _frozen(worker):
        time.sleep(LEASE_SECONDS * random.uniform(0.5, 1.5))


def freeze_worker_with_a_state_write_in_flight(stage: Stage, random: Random) -> None:
    """The write arrives after the takeover. Chance alone would hardly ever arrange that."""
    fleet = stage.fleet
    with fleet.rule("hold_before", action="PutObject", key=STATE, times=1) as rule:
        held, since = _caught(rule), fleet.cloud.mark()

        def taken_over() -> bool:
            writes = fleet.calls(since=since, action="PutObject", key=held.key)
            return any(call.status == 200 and call.run != held.run for call in writes)

        with _one_of(_running(stage, held.run), stage, random) as worker, _frozen(worker):
            with suppress(TimeoutError):  # Other faults may be keeping every successor away.
                wait_until(taken_over, "a takeover", 4 * LEASE_SECONDS)
            rule.lift()


def cut_worker_off_from_redis(stage: Stage, random: Random) -> None:
    with _one_of(stage.workers, stage, random) as worker:
        worker.link.cut()
        time.sleep(LEASE_SECONDS * random.uniform(0.5, 1.5))
        worker.link.restore()


def fill_disk(stage: Stage, random: Random) -> None:
    mounted = [worker for worker in stage.workers if worker.disk.is_mount()]
    with _one_of(mounted, stage, random) as worker, filled(worker.disk):
        time.sleep(random.uniform(1, 3))


def kill_terraform_or_provider(stage: Stage, random: Random) -> None:
    with _child(stage, random, random.choice(["tofu", "terraform-provider"])) as child:
        child.kill()


def stall_terraform(stage: Stage, random: Random) -> None:
    """It is resumed, since a timeout that lets a zone be made is too long to wait for."""
    with _child(stage, random, "tofu") as child:
        child.suspend()
        time.sleep(LEASE_SECONDS * random.uniform(0.5, 1.5))
        with suppress(psutil.NoSuchProcess):
            child.resume()


def kill_dispatcher(stage: Stage, random: Random) -> None:
    with _one_of(stage.dispatchers, stage, random) as dispatcher:
        dispatcher.crash(downtime=random.uniform(0, 3))


def freeze_dispatcher(stage: Stage, random: Random) -> None:
    with _one_of(stage.dispatchers, stage, random) as dispatcher, _frozen(dispatcher):
        time.sleep(random.uniform(1, 4))


@contextmanager
def _one_of[S: Service](services: Sequence[S], stage: Stage, random: Random) -> Iterator[S]:
    for service in random.sample(services, len(services)):
        if service.turn.acquire(blocking=False):
            try:
                stage.revive(service)
                yield service
            finally:
                service.turn.release()
            return
    raise NoTargetError


@contextmanager
def _frozen(service: Service) -> Iterator[None]:
    service.process.signal(SIGSTOP)
    try:
        yield
    finally:
        service.process.signal(SIGCONT)


@contextmanager
def _child(stage: Stage, random: Random, program: str) -> Iterator[psutil.Process]:
    with _one_of(stage.workers, stage, random) as worker:
        children = sorted(worker.process.named(program), key=lambda child: child.pid)
    if not children:
        raise NoTargetError
    try:
        yield random.choice(children)
    except psutil.NoSuchProcess as error:
        raise NoTargetError from error


def _caught(rule: Rule) -> Call:
    try:
        return rule.wait(timeout=CALL_TIMEOUT)
    except TimeoutError as error:
        raise NoTargetError from error


def _running(stage: Stage, run: object) -> list[Worker]:
    return [worker for worker in stage.workers if isinstance(run, str) and worker.runs(run)]
