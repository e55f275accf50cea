"""A worker outlives its lease: it was frozen, or cut off from Redis."""

from signal import SIGCONT, SIGSTOP

from faults.checks import PROD_LEASE, STATE, assert_settled, done, lock_of, succeeds
from faults.proxy import Proxy
from harness.process import alive
from harness.resources import user
from harness.waiting import wait_until


def resume(worker):
    """Resumes a worker, and lets it do all that it is ever going to do about its old run."""
    worker.signal(SIGCONT)
    worker.wait_for_log("lease lost")
    assert worker.stop() == 0


def test_a_state_write_in_flight_when_the_lease_lapsed_is_refused(fleet):
    [sleeper] = fleet.up()
    succeeds(fleet.client.put(user("ann")))

    with fleet.rule("hold_before", action="PutObject", key=STATE, times=1) as rule:
        sent = fleet.client.put(user("bob"))
        stale_run = rule.wait().run
        sleeper.signal(SIGSTOP)
        fleet.worker()
        assert succeeds(sent)["run_id"] != stale_run
        succeeds(fleet.client.put(user("cat")))
        state = fleet.state(fleet.prod, "iam")

    def stale_writes():
        return [c.status for c in fleet.calls(action="PutObject", key=STATE) if c.run == stale_run]

    wait_until(stale_writes, "the held write")
    resume(sleeper)

    assert set(stale_writes()) == {412}
    assert fleet.state(fleet.prod, "iam") == state
    assert_settled(fleet, user("ann"), user("bob"), user("cat"))


def test_a_resumed_worker_starts_no_cloud_change(fleet):
    fleet.dispatcher()
    # One change at a time, so that two are still to be started when it freezes.
    sleeper = fleet.worker(terraform={"parallelism": 1})
    users = [user("ann"), user("bob"), user("cat")]

    with fleet.rule("hold_after", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(*users)
        rule.wait()
        sleeper.signal(SIGSTOP)
    fleet.worker()
    succeeds(sent)

    frozen_until = fleet.cloud.mark()
    resume(sleeper)

    assert [call for call in fleet.calls(fleet.prod, since=frozen_until) if call.writes] == []
    assert_settled(fleet, *users)


def test_a_resumed_worker_leaves_its_successors_lease_lock_and_result_alone(fleet):
    [sleeper] = fleet.up()
    with fleet.rule("hold_after", action="CreateUser", times=1) as rule:
        first = fleet.client.put(user("ann"))
        rule.wait()
        sleeper.signal(SIGSTOP)
    fleet.worker()
    result = succeeds(first)

    with fleet.rule("hold_before", action="CreateUser", key="bob") as rule:
        second = fleet.client.put(user("bob"))
        rule.wait()
        successor = fleet.redis.client.get(PROD_LEASE)
        resume(sleeper)

        assert fleet.redis.client.get(PROD_LEASE) == lock_of(fleet)["ID"] == successor
        assert fleet.status()["prod/iam"]["result"]["run_id"] == result["run_id"]

    assert succeeds(second)["run_id"] == successor
    assert first.received("result") == [result]
    assert_settled(fleet, user("ann"), user("bob"))


def test_a_worker_cut_off_from_redis_stops_terraform_before_its_lease_lapses(fleet, enter):
    link = enter(Proxy(fleet.redis.port))
    fleet.dispatcher()
    worker = fleet.worker(
        # A timeout longer than the lease leaves the worker nothing to go by but its own clock.
        redis={"url": fleet.redis.url_at(link.port), "timeout": "1m"},
        worker={"lease": "10s"},
    )

    with fleet.rule("hold_then_drop", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        [terraform] = worker.named("tofu")
        link.cut()
        wait_until(lambda: not fleet.redis.client.exists(PROD_LEASE), "the lease to lapse")
        assert not alive(terraform)

    assert done(fleet, "CreateUser") == []
    link.restore()
    succeeds(sent)
    assert_settled(fleet, user("ann"))
