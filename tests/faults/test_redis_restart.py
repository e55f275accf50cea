"""Redis restarts with its data, or has settings that would lose it."""

import pytest

from faults.checks import assert_settled, done, succeeds, wait_for_readiness
from faults.sentinel import Sentinel
from harness.fleet import Fleet
from harness.resources import user


@pytest.fixture(params=["newest", "oldest"])
def any_version(request, fleet):
    if request.param == "oldest":
        fleet.redis.downgrade()


@pytest.mark.usefixtures("any_version")
def test_an_orderly_restart_keeps_all_that_scripts_wrote(fleet):
    fleet.dispatcher()
    sent = fleet.client.put(user("ann"))
    sent.accepted()

    fleet.redis.stop()
    fleet.redis.start()
    fleet.worker()

    assert succeeds(sent)["status"] == "applied"


@pytest.mark.usefixtures("any_version")
def test_nothing_accepted_is_lost_when_redis_crashes(fleet):
    dispatcher, worker = fleet.dispatcher(), fleet.worker()

    with fleet.rule("hold_before", action="CreateUser", times=1) as rule:
        running = fleet.client.put(user("ann"))
        rule.wait()
        waiting = fleet.client.put(user("bob"))
        waiting.accepted()
        fleet.redis.close()
        wait_for_readiness(fleet, 503, dispatcher, worker)
        meanwhile = fleet.client.put(user("cat"))
    fleet.redis.start()

    for sent in (running, waiting, meanwhile):
        succeeds(sent)
    wait_for_readiness(fleet, 200, dispatcher, worker)
    assert done(fleet, "CreateUser") == ["ann", "bob", "cat"]
    assert_settled(fleet, user("ann"), user("bob"), user("cat"))


@pytest.mark.slow
def test_the_fleet_follows_a_sentinel_failover(fleet):
    sentinel = Sentinel(fleet)
    fleet.configure(redis={"sentinels": [sentinel.url]})
    fleet.up()

    with fleet.rule("hold_after", action="CreateUser", times=1) as rule:
        running = fleet.client.put(user("ann"))
        rule.wait()
        sentinel.wait_for_replication()
        fleet.redis.close()
        sentinel.wait_for_promotion()

    succeeds(running)
    succeeds(fleet.client.put(user("bob")))
    assert done(fleet, "CreateUser") == ["ann", "bob"]
    assert_settled(fleet, user("ann"), user("bob"))


def test_doctor_and_start_up_warn_of_a_redis_with_no_append_only_file(fleet):
    fleet.redis.client.config_set("appendonly", "no")

    doctor = fleet.tfleet("doctor")
    assert (doctor.code, "appendonly" in doctor.stdout) == (0, True), doctor
    for service in (fleet.dispatcher(), fleet.worker()):
        assert "appendonly" in str(service.logs(level="WARN"))


@pytest.mark.parametrize(
    ("config", "named"),
    [({"maxmemory-policy": "volatile-lru"}, "evict"), ({"cluster-enabled": "yes"}, "cluster mode")],
)
def test_a_redis_that_cannot_hold_a_ledger_is_refused_at_the_start(enter, services, config, named):
    fleet = enter(Fleet(services, redis_config=config))

    for command in ("doctor", "dispatcher", "worker"):
        outcome = fleet.tfleet(command)
        assert (outcome.code != 0, named in outcome.stdout + outcome.stderr) == (True, True)


def test_at_maxmemory_nothing_is_ready_and_people_can_still_pause_and_cancel(fleet):
    dispatcher = fleet.dispatcher()
    sent = fleet.client.put(user("ann"))
    sent.accepted()

    fleet.redis.client.config_set("maxmemory", 1)

    wait_for_readiness(fleet, 503, dispatcher)
    assert "maxmemory" in fleet.tfleet("doctor").stdout
    assert fleet.api(dispatcher).post("pause", {"scope": "dev"}).ok
    assert fleet.tfleet("cancel", "prod").code == 0
    fleet.redis.client.config_set("maxmemory", 0)
    wait_for_readiness(fleet, 200, dispatcher)
    assert sent.result()["status"] == "cancelled"


def test_the_documented_settings_give_no_warning(fleet):
    doctor = fleet.tfleet("doctor")
    assert doctor.code == 0, doctor
    assert "warn" not in doctor.stdout.lower()
    fleet.up()
    assert fleet.logs(level="WARN") == []
