"""Which fault strikes when."""

from dataclasses import dataclass
from random import Random

from chaos.injections import Injection, cloud, processes, servers

WEIGHTS: dict[Injection, int] = {
    # First, so that even the shortest run puts fencing to the test.
    processes.freeze_worker_with_a_state_write_in_flight: 6,
    processes.kill_worker_that_has_just_created: 6,
    processes.cut_short_a_module_s_or_a_cluster_s_apply: 6,
    processes.kill_worker: 8,
    processes.terminate_worker: 5,
    processes.freeze_worker: 4,
    processes.cut_worker_off_from_redis: 4,
    processes.kill_terraform_or_provider: 8,
    processes.stall_terraform: 3,
    processes.fill_disk: 3,
    processes.kill_dispatcher: 9,
    processes.freeze_dispatcher: 3,
    servers.crash_rabbitmq: 1,  # Its start takes a core for several seconds.
    servers.close_connections: 4,
    servers.delete_jobs_queue: 4,
    servers.crash_redis: 4,
    servers.empty_redis: 1,
    servers.empty_redis_during_a_pause: 1,
    servers.rewind_redis: 1,
    servers.repeat_events: 5,
    servers.repeat_events_for_a_missing_reply_queue: 2,
    cloud.refuse_state_writes: 5,
    cloud.throttle_account: 4,
    cloud.fail_account: 4,
    cloud.lock_state_as_a_person: 4,
}

QUIET_END = 0.15
"""The share of the time, at its end, in which Redis loses no data.

A loss excuses a little, and makes the publisher repeat itself. What follows the last one is held to
every promise in full.
"""


@dataclass(frozen=True)
class Fault:
    at: float
    """As a share of the time for which events are sent."""
    inject: Injection
    seed: int


def faults(seed: int, count: int) -> list[Fault]:
    """Every kind once, if there is room, and the rest by weight."""
    random = Random(f"faults {seed}")
    kinds = list(WEIGHTS)[:count]
    kinds += random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count - len(kinds))
    planned = [Fault(random.uniform(0, _latest(k)), k, random.getrandbits(32)) for k in kinds]
    return sorted(planned, key=lambda fault: fault.at)


def _latest(kind: Injection) -> float:
    losses = servers.empty_redis, servers.empty_redis_during_a_pause, servers.rewind_redis
    return 1 - QUIET_END if kind in losses else 1
