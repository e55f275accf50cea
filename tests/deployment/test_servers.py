"""The shipped users of RabbitMQ and Redis can do their own work, and no more.

Every fleet of the tests shows the first half for the services.
"""

import sys

import pika
import pytest
import redis
from pika.exceptions import ChannelClosedByBroker, ProbableAuthenticationError

from deployment.tools import DEPLOY, run
from harness.net import free_port, listening
from harness.paths import ROOT
from harness.rabbitmq import RabbitMQ
from harness.redis_server import RedisServer
from harness.resources import user
from harness.sandbox import finish

DEAD_LETTERED = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "tfleet.jobs"}
ACTIONS = {
    "publish an event": lambda it, _: it.basic_publish("tfleet.events", "any", b"{}"),
    "forge a result": lambda it, _: it.basic_publish("tfleet.results", "a.b.applied", b"{}"),
    "write to any queue": lambda it, _: it.basic_publish("", "nowhere", b"{}"),
    "dead-letter": lambda it, own: it.queue_declare(
        f"{own}2", durable=True, arguments=DEAD_LETTERED
    ),
    "read events": lambda it, _: it.basic_consume("tfleet.events", lambda *_: None),
    "read jobs": lambda it, _: it.basic_get("tfleet.jobs"),
    "read dead letters": lambda it, _: it.basic_get("tfleet.dead"),
    "read others' replies": lambda it, _: it.basic_get("another.replies"),
    "watch results": lambda it, own: (
        it.queue_declare(own, durable=True),
        it.queue_bind(own, "tfleet.results", "#"),
    ),
}
# Whoever declares tfleet.events must be able to read it and to write where it dead-letters.
DECLARING = {"publish an event", "read events", "write to any queue"}
ALLOWED = {
    "dns-portal": {"publish an event"},
    "status-board": {"watch results"},
    "tfleet-operator": DECLARING | {"read dead letters"},
    "tfleet-dispatcher": DECLARING | {"forge a result", "read dead letters"},
    "tfleet-worker": DECLARING | {"forge a result", "read jobs"},
}


def may(connection, deed, name):
    channel = connection.channel()
    channel.confirm_delivery()
    try:
        deed(channel, f"{name}.own")
    except ChannelClosedByBroker as refusal:
        if refusal.reply_code != 403:
            raise
        return False
    channel.close()
    return True


def test_each_rabbitmq_user_has_exactly_its_listed_permissions(fleet):
    fleet.dispatcher().stop()
    fleet.client.channel.queue_declare("another.replies", durable=True)

    found = {}
    for name in ALLOWED:
        with pika.BlockingConnection(pika.URLParameters(fleet.broker.url(fleet.vhost, name))) as it:
            found[name] = {what for what, deed in ACTIONS.items() if may(it, deed, name)}

    assert found == ALLOWED


def test_the_example_client_and_the_command_line_work_as_their_shipped_users(fleet):
    fleet.up()
    portal, operator = (fleet.broker.url(fleet.vhost, n) for n in ("dns-portal", "tfleet-operator"))

    example = [sys.executable, ROOT / "examples/publish_user.py", portal, "ann", "prod"]
    assert finish(fleet.spawn("example", example)).code == 0
    assert fleet.submit(user("bob"), broker={"url": operator}).result["status"] == "applied"
    assert fleet.tfleet("dead", "list", broker={"url": operator}).code == 0
    assert set(fleet.prod.users()) == {"ann", "bob"}


@pytest.mark.parametrize(
    "command",
    ["GET other", "KEYS *", "SCAN 0", "FLUSHALL", "CONFIG GET *", "ACL LIST", "SCRIPT FLUSH"],
)
def test_the_redis_user_can_reach_only_the_ledger_s_keys(tmp_path, enter, command):
    client = enter(redis.Redis.from_url(enter(RedisServer(tmp_path / "redis")).url))

    assert client.set("tfleet:1:anything", "value")
    with pytest.raises(redis.exceptions.NoPermissionError):
        client.execute_command(*command.split())


@pytest.mark.slow
def test_both_servers_start_on_what_make_secrets_writes_and_admit_nobody_else(sandbox, enter):
    secrets, port = sandbox.folder / "secrets", free_port()
    lines = (DEPLOY / "compose/rabbitmq.conf").read_text().splitlines()
    config = dict(line.split(" = ") for line in lines if not line.startswith("#"))
    config["definitions.local.path"] = str(secrets / "definitions.json")
    rabbitmq = RabbitMQ(sandbox.folder / "rabbitmq", config=config)
    addresses = (f"127.0.0.1:{it}" for it in (rabbitmq.broker.port, port))
    run(sandbox.folder, DEPLOY / "compose/make-secrets", secrets, *addresses)

    enter(rabbitmq)
    settings = ["--aclfile", secrets / "users.acl", "--bind", "127.0.0.1", "--port", str(port)]
    server = sandbox.spawn("redis", ["redis-server", DEPLOY / "redis/redis.conf", *settings])
    server.wait_until(lambda: listening(port), "it listened")

    env = {
        "TFLEET_BROKER_URL_FILE": str(secrets / "tfleet-dispatcher.url"),
        "TFLEET_REDIS_URL_FILE": str(secrets / "redis.url"),
        "TFLEET_HTTP_LISTEN": f"127.0.0.1:{free_port()}",
    }
    dispatcher = sandbox.start("dispatcher", env=env)
    dispatcher.wait_for_log("dispatcher ready")
    assert dispatcher.logs(level="WARN") == []
    with pytest.raises(ProbableAuthenticationError):
        pika.BlockingConnection(pika.URLParameters(rabbitmq.broker.url("tfleet")))
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", port).ping()
