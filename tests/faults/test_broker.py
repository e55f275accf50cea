"""RabbitMQ stops, or loses a queue or an exchange."""

import psutil
import pytest

from faults.checks import assert_settled, done, succeeds, wait_for_readiness
from faults.settings import with_short_intervals
from harness.fleet import Fleet
from harness.rabbitmq import RabbitMQ
from harness.resources import put_event, user
from harness.waiting import wait_until


@pytest.fixture
def private(enter, services, tmp_path):
    """Makes a broker that no other test uses, and gives a fleet on it and its nodes."""

    def private(**options):
        nodes = enter(RabbitMQ(tmp_path / "rabbitmq", **options)).nodes
        return with_short_intervals(
            enter(Fleet(services, brokers=[node.broker for node in nodes]))
        ), nodes

    return private


def assert_carries_on(fleet, interrupted):
    """The run that was creating ann needed no second try, and the next event is served."""
    assert succeeds(interrupted)["attempts"] == 1
    succeeds(fleet.client.put(user("bob")))
    assert done(fleet, "CreateUser") == ["ann", "bob"]
    assert_settled(fleet, user("ann"), user("bob"))


@pytest.mark.slow
def test_a_run_finishes_while_rabbitmq_is_down_and_its_result_follows(private):
    fleet, [node] = private()
    dispatcher, worker = fleet.dispatcher(), fleet.worker()

    with fleet.rule("hold_before", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        node.close()
        wait_for_readiness(fleet, 503, dispatcher, worker)
        assert fleet.probe(dispatcher, "/healthz") == fleet.probe(worker, "/healthz") == 200
    worker.wait_for_log("run finished")

    node.start()
    wait_for_readiness(fleet, 200, dispatcher, worker)
    assert_carries_on(fleet, sent)


@pytest.mark.parametrize(
    "victim",
    [
        "queues/{}/tfleet.jobs",
        "queues/{}/tfleet.events",
        # RabbitMQ closes the channel of whoever publishes to an exchange that is gone.
        "exchanges/{}/tfleet.results",
    ],
)
def test_the_services_declare_a_deleted_queue_or_exchange_again(fleet, victim):
    fleet.up()
    with fleet.rule("hold_before", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        fleet.broker.api("DELETE", victim.format(fleet.vhost))

    assert_carries_on(fleet, sent)


def test_a_job_that_is_deleted_with_its_queue_is_published_again(fleet):
    fleet.dispatcher()
    sent = fleet.client.put(user("ann"))
    fleet.client.wait_until(lambda: fleet.client.depth("tfleet.jobs"), "the job")

    fleet.broker.api("DELETE", f"queues/{fleet.vhost}/tfleet.jobs")
    fleet.worker()

    assert_carries_on(fleet, sent)


def test_a_result_outlives_its_reply_queue(fleet):
    fleet.up()
    client = fleet.client
    watched = client.subscribe()
    client.channel.queue_declare("short-lived", durable=True)

    with fleet.rule("hold_before", action="CreateUser") as rule:
        client.send(put_event(user("ann")), reply_to="short-lived")
        rule.wait()
        client.channel.queue_delete("short-lived")

    result = client.wait_until(lambda: watched, "a result on tfleet.results")[0].json["data"]
    assert (result["status"], result["attempts"]) == ("applied", 1)
    assert fleet.status()["prod/iam"]["result"]["run_id"] == result["run_id"]
    assert client.depth("tfleet.dead") == 0
    assert_settled(fleet, user("ann"))


@pytest.mark.soak
def test_a_run_that_outlasts_the_consumer_timeout_is_applied_and_answered_once(private):
    fleet, [node] = private(
        config={"consumer_timeout": "2000"},
        advanced="[{rabbit, [{channel_tick_interval, 500}]}].",
    )
    fleet.dispatcher()
    fleet.worker(worker={"concurrency": 1})
    client = fleet.client

    with fleet.rule("hold_before", fleet.prod, action="CreateUser", times=1) as rule:
        long = client.put(user("ann"))
        rule.wait()
        behind = client.put(user("cat", "dev", "staging"))
        client.wait_until(lambda: "timed out" in node.process.stdout, "the consumer timeout")

    assert behind.statuses() == {"dev/iam": "applied", "staging/iam": "applied"}
    assert_carries_on(fleet, long)
    assert len(fleet.logs("applying", account="prod")) == 2
    assert client.depth("tfleet.dead") == 0


@pytest.mark.soak
def test_the_fleet_outlives_the_cluster_node_that_it_was_connected_to(private):
    fleet, nodes = private(nodes=3)
    dispatcher, worker = fleet.dispatcher(), fleet.worker()

    with fleet.rule("hold_before", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        # Everyone dials the first node first, so it also leads every queue.
        nodes[0].close()

    assert_carries_on(fleet, sent)
    wait_for_readiness(fleet, 200, dispatcher, worker)


@pytest.mark.slow
def test_in_an_alarm_people_can_still_pause_and_no_connections_pile_up(private):
    fleet, [node] = private()
    fleet.configure(broker={"timeout": "5s"})
    dispatcher = fleet.dispatcher()
    api = fleet.api(dispatcher)

    node.ctl("set_vm_memory_high_watermark", "0")
    assert api.post("events", put_event(user("ann"))).ok
    wait_for_readiness(fleet, 503, dispatcher)
    assert api.post("pause", {"scope": "dev"}).ok
    assert all(api.get("/readyz").body == b"RabbitMQ has an alarm\n" for _ in range(5))
    to_broker = psutil.Process(dispatcher.pid).net_connections()
    assert sum(it.raddr[1:] == (node.broker.port,) for it in to_broker) == 1

    node.ctl("set_vm_memory_high_watermark", "0.6")
    wait_for_readiness(fleet, 200, dispatcher)
    fleet.worker()
    wait_until(lambda: fleet.prod.users() == {"ann"}, "the event to be applied")
