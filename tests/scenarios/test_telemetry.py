"""One trace from the publisher to the reply, and metrics that match the fleet's state."""

import json
import secrets
from threading import Event

import pika
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness.api import Api
from harness.receiver import Receiver
from harness.resources import put_event, user
from harness.waiting import wait_until

PROMPT = {"OTEL_BSP_SCHEDULE_DELAY": "50"}


def traceparent():
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-01"


def spans_of(collector, parent):
    """The spans of that trace by name, each with its service."""
    requests = [ExportTraceServiceRequest.FromString(it.body) for it in collector.received]
    return {
        span.name: (
            span,
            next(
                it.value.string_value
                for it in batch.resource.attributes
                if it.key == "service.name"
            ),
        )
        for request in requests
        for batch in request.resource_spans
        for scope in batch.scope_spans
        for span in scope.spans
        if span.trace_id.hex() == parent.split("-")[1]
    }


def test_a_trace_runs_from_the_publisher_to_the_reply_and_a_dead_collector_stops_nothing(
    fleet, enter
):
    collector = enter(Receiver())
    fleet.configure(telemetry={"endpoint": collector.url})
    api = fleet.api(fleet.dispatcher(PROMPT))

    # Three events, whose traces come in the three ways, meet in one run.
    parents = [traceparent() for _ in range(3)]
    sent = fleet.client.send(
        put_event(user("ann", tags={"pin": "hush"})) | {"traceparent": parents[0]}
    )
    properties = pika.BasicProperties(headers={"traceparent": parents[1]})
    fleet.client.channel.basic_publish(
        "tfleet.events", "t", json.dumps(put_event(user("bob"))), properties
    )
    assert api.with_headers({"traceparent": parents[2]}).post("events", put_event(user("cat"))).ok
    wait_until(lambda: len(fleet.logs("event accepted")) == 3, "the events")
    worker = fleet.worker(PROMPT | {"TFLEET_LOG": "info"})
    assert sent.result()["status"] == "applied"

    def exported():
        traces = [spans_of(collector, parent) for parent in parents]
        is_whole = all({"event", "reply"} <= it.keys() for it in traces)
        return is_whole and any("lease" in it for it in traces) and traces

    traces = wait_until(exported, "the spans")
    [main] = [trace for trace in traces if "lease" in trace]
    lease = main["lease"][0]
    for parent, trace in zip(parents, traces, strict=True):
        names = {span.span_id.hex(): name for name, (span, _) in trace.items()}
        names[parent.split("-")[2]] = "publisher"
        tree = {name: names[span.parent_span_id.hex()] for name, (span, _) in trace.items()}
        assert (trace["event"][1], trace["queue"][1]) == ("tfleet-dispatcher", "tfleet-worker")
        if trace is main:
            steps = dict.fromkeys([*sent.result()["timings"], "reply"], "lease")
            assert tree == {"event": "publisher", "queue": "event", "lease": "queue", **steps}
            assert {"plan", "apply"} <= tree.keys()
        else:
            assert tree == {"event": "publisher", "queue": "event", "reply": "event"}
            assert trace["queue"][0].span_id in [link.span_id for link in lease.links]
            assert [link.span_id for link in trace["reply"][0].links] == [lease.span_id]
    [reply] = [
        it for it in fleet.client.replies[sent.correlation_id] if it["type"] == "tfleet.result"
    ]
    assert reply["traceparent"].split("-")[2] == traces[0]["reply"][0].span_id.hex()
    assert not any(b"hush" in it.body for it in collector.received)

    # From here on, the collector accepts connections and never answers.
    back, asked = Event(), len(collector.received)
    fleet.cleanup.callback(back.set)
    collector.answer = lambda _: (back.wait(), (200, None))[1]
    assert api.post("pause", {"scope": "dev"}).ok
    wait_until(lambda: len(collector.received) > asked, "an export to hang")
    for number in range(3):
        assert api.result(put_event(user("ann", tags={"n": str(number)})))["status"] == "applied"
    assert worker.stop() == 0


def test_metrics_follow_the_fleet_and_name_nothing_of_its_users(fleet):
    fleet.configure(accounts={"prod": {"max_concurrent_runs": 1}})
    api = fleet.api(fleet.dispatcher())
    client = fleet.client
    client.ask("stack.pause", scope="dev")
    sent = client.put(user("ann"), user("bob"))
    client.put(user("cat"), dryrun=True).accepted()
    client.put(user("dan", "dev")).result()
    client.put({"kind": "iam_user"}).rejected()

    def shows(api, expected):
        seen = {}

        def matches():
            seen.update(api.metrics())
            return all(seen.get(f"tfleet_{series}") == value for series, value in expected.items())

        wait_until(matches, str(expected))
        return seen

    # One job is on the queue, one waits behind the account's limit, and the paused one is neither.
    queued = {"backlog_jobs": 2, 'queue_messages{queue="tfleet.jobs"}': 1, "workers": 0}
    outcomes = {'events_total{outcome="accepted"}': 4, 'events_total{outcome="rejected"}': 1}
    assert shows(api, queued | outcomes)["tfleet_backlog_age_seconds"] > 0

    worker = fleet.worker()
    sent.result()
    client.delete("iam_user", "bob").result()
    shows(api, {"waiting_approvals": 1, 'stacks{status="awaiting_approval"}': 1, "workers": 1})
    fleet.prod.iam.tag_user(UserName="ann", Tags=[{"Key": "by", "Value": "hand"}])
    assert client.command("stack.reconcile", scope="prod").result()["status"] == "drifted"
    of_fleet = shows(api, {"drifted_stacks": 1, "backlog_jobs": 0, "backlog_age_seconds": 0})

    runs = {
        f'runs_total{{family="iam",status="{it}"}}': 1
        for it in ("applied", "awaiting_approval", "planned")
    }
    steps = {'step_duration_seconds_count{step="apply"}': 1, "leases_lost_total": 0}
    of_worker = shows(
        Api(fleet.url(worker)), runs | steps | {'run_duration_seconds_count{family="iam"}': 4}
    )
    assert not [series for series in of_fleet | of_worker if "prod" in series or '"ann' in series]
    worker.stop()
    assert api.metrics()["tfleet_workers"] == 0
