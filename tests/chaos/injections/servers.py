"""Faults of RabbitMQ and Redis, and of the messages themselves."""

import time
from random import Random

from chaos.injections import NoTargetError
from chaos.stage import Stage
from chaos.workload import PAUSED_ACCOUNT, Change
from faults.backup import Backup
from harness.waiting import wait_until


def crash_rabbitmq(stage: Stage, _: Random) -> None:
    with stage.rabbitmq_turn:
        stage.rabbitmq.close()
        stage.rabbitmq.start()


def close_connections(stage: Stage, _: Random) -> None:
    for user in ("guest", "tfleet-dispatcher", "tfleet-worker"):
        _manage(stage, "DELETE", f"connections/username/{user}")


def delete_jobs_queue(stage: Stage, _: Random) -> None:
    """Never the events queue: what waits there is confirmed, and known to nobody else."""
    _manage(stage, "DELETE", f"queues/{stage.fleet.vhost}/tfleet.jobs")


def repeat_events(stage: Stage, random: Random) -> None:
    stage.publisher.repeat_answered_soon(random)


def repeat_events_for_a_missing_reply_queue(stage: Stage, random: Random) -> None:
    stage.publisher.repeat_answered_soon(random, reply_to="gone")


def crash_redis(stage: Stage, random: Random) -> None:
    with stage.redis_turn:
        stage.fleet.redis.close()
        time.sleep(random.uniform(0, 3))
        stage.fleet.redis.start()


def empty_redis(stage: Stage, _: Random) -> None:
    """Workers notice an empty ledger, and refill it unaided."""
    with stage.redis_turn:
        stage.fleet.redis.client.flushall()
        stage.history.losses.append(time.time())
    stage.publisher.repeat_unanswered_soon()


def empty_redis_during_a_pause(stage: Stage, random: Random) -> None:
    def order(command: str, done_already: str) -> bool:
        outcome = stage.fleet.tfleet(command, PAUSED_ACCOUNT)
        return outcome.code == 0 or done_already in outcome.stderr

    with stage.pause_turn:
        wait_until(lambda: order("pause", "already paused"), "the pause")
        change = Change(f"held-{len(stage.history.resumed)}", 1, (PAUSED_ACCOUNT,))
        stage.publisher.send_soon(change)
        time.sleep(random.uniform(0, 2))
        empty_redis(stage, random)
        time.sleep(random.uniform(10, 15))
        stage.history.resumed[change.name] = time.time()
        wait_until(lambda: order("resume", "not paused"), "the end of the pause")


def rewind_redis(stage: Stage, random: Random) -> None:
    """Workers notice that Redis has restarted, and rebuild the ledger unaided."""
    fleet = stage.fleet
    with stage.redis_turn:
        backup = Backup(fleet.redis)
        time.sleep(random.uniform(2, 8))
        backup.restore()
        stage.history.losses.append(time.time())
    stage.publisher.repeat_unanswered_soon()


def _manage(stage: Stage, method: str, path: str) -> None:
    with stage.rabbitmq_turn:
        try:
            stage.fleet.broker.api(method, path)
        except RuntimeError as error:  # It is still starting, or the queue is gone already.
            raise NoTargetError from error
