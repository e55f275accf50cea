"""Redis restarts with its data, or has settings that would lose it."""

import pytest

from faults.checks import assert_settled, done, succeeds, wait_for_readiness
from faults.sentinel import Sentinel
from harness.resources import user

UNSAFE = [("appendonly", "no"), ("maxmemory-policy", "volatile-lru")]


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


@pytest.mark.parametrize(("setting", "value"), UNSAFE)
def test_doctor_and_start_up_warn_of_a_setting_that_can_lose_data(fleet, setting, value):
    fleet.redis.client.config_set(setting, value)
    if setting == "appendfsync":  # INFO lacks it, and the shipped user may not read settings.
        fleet.redis.client.execute_command("ACL", "SETUSER", "tfleet", "+config|get")

    doctor = fleet.tfleet("doctor")
    assert doctor.code == 0, doctor
    assert setting in doctor.stdout
    for service in (fleet.dispatcher(), fleet.worker()):
        assert setting in str(service.logs(level="WARN"))


def test_the_documented_settings_give_no_warning(fleet):
    doctor = fleet.tfleet("doctor")
    assert doctor.code == 0, doctor
    assert "warn" not in doctor.stdout.lower()
    fleet.up()
    assert fleet.logs(level="WARN") == []
