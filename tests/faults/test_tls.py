"""TLS and passwords, for both RabbitMQ and Redis."""

import secrets
from urllib.parse import quote

import pytest

from faults import tls
from faults.checks import assert_settled, succeeds
from faults.settings import with_short_intervals
from harness.fleet import Fleet
from harness.net import free_port
from harness.rabbitmq import RabbitMQ
from harness.resources import user

pytestmark = pytest.mark.slow

MARK = secrets.token_hex(8)
"""The part of the password that reads the same however it is escaped."""
PASSWORD = f"{MARK}@/:%"
CREDENTIALS = f"tfleet:{quote(PASSWORD, safe='')}"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return tls.issue(tmp_path_factory.mktemp("tls") / "certificates")


@pytest.fixture(scope="module")
def secure_broker(tmp_path_factory, certificates):
    port = free_port()
    config = {
        "listeners.ssl.1": f"127.0.0.1:{port}",
        "ssl_options.certfile": certificates.certificate,
        "ssl_options.keyfile": certificates.key,
        "ssl_options.verify": "verify_none",
        "ssl_options.fail_if_no_peer_cert": "false",
    }
    with RabbitMQ(tmp_path_factory.mktemp("tls") / "rabbitmq", config=config) as rabbitmq:
        rabbitmq.broker.api("PUT", "users/tfleet", {"password": PASSWORD, "tags": ""})
        yield rabbitmq.broker, port


@pytest.fixture
def fleet(enter, services, certificates, secure_broker):
    """tfleet is given only the TLS ports. The test itself uses the plain ones."""
    broker, broker_port = secure_broker
    redis_port = free_port()
    redis_config = {
        "tls-port": redis_port,
        "tls-cert-file": certificates.certificate,
        "tls-key-file": certificates.key,
        "tls-auth-clients": "no",
    }
    fleet = with_short_intervals(
        enter(Fleet(services, brokers=[broker], redis_config=redis_config))
    )
    fleet.redis.client.execute_command("ACL", "SETUSER", "tfleet", f">{PASSWORD}")
    fleet.redis.client.acl_save()
    everything = dict.fromkeys(("configure", "write", "read"), ".*")
    broker.api("PUT", f"permissions/{fleet.vhost}/tfleet", everything)
    trust = {"ca_file": str(certificates.authority)}
    fleet.configure(
        broker={"url": f"amqps://{CREDENTIALS}@127.0.0.1:{broker_port}/{fleet.vhost}", **trust},
        redis={"url": f"rediss://{CREDENTIALS}@127.0.0.1:{redis_port}", **trust},
    )
    fleet.env["TFLEET_LOG"] = "debug"
    return fleet


def assert_no_password_shown(fleet):
    assert [p.name for p in fleet.processes if MARK in p.stdout + p.stderr] == []


def test_a_fleet_works_over_tls_and_shows_no_password(fleet):
    dispatcher, _ = fleet.dispatcher(), fleet.worker()
    succeeds(fleet.client.put(user("ann")))

    # Errors and reconnections are where addresses get logged.
    fleet.redis.close()
    dispatcher.wait_for_log("trying again")
    fleet.redis.start()

    assert fleet.submit(user("bob")).result["status"] == "applied"
    assert fleet.tfleet("doctor").code == 0
    assert_settled(fleet, user("ann"), user("bob"))
    assert_no_password_shown(fleet)


def test_a_wrong_password_or_an_unknown_authority_stops_a_service_at_its_start(fleet):
    for section, server in (("broker", "RabbitMQ"), ("redis", "Redis")):
        wrong_password = {"url": fleet.config[section]["url"].replace(MARK, f"{MARK}x")}
        for mistake in (wrong_password, {"ca_file": None}):
            refused = fleet.tfleet("dispatcher", **{section: mistake})
            assert refused.code == 1, refused
            assert server in refused.stderr.splitlines()[-1]
    assert_no_password_shown(fleet)
