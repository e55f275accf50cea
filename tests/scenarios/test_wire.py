"""What other teams' programs read: messages, queues and logs."""

import json

import jsonschema

from harness.paths import ROOT
from harness.resources import group, record, user, zone


def validate(document, schema):
    jsonschema.validate(
        document, json.loads((ROOT / f"schemas/json/{schema}.schema.json").read_text())
    )


def test_events_and_replies_fit_the_published_schemas(fleet):
    fleet.up()
    put = fleet.client.put(user("ann"), group("readers"))
    put.result()
    others = [fleet.client.put(user("bob"), dryrun=True), fleet.client.delete("iam_user", "ann")]
    assert [sent.result()["status"] for sent in others] == ["planned", "awaiting_approval"]
    fleet.client.put(user("no spaces")).rejected()

    for sent in (put, *others):
        validate(sent.event, "event")
    for replies in fleet.client.replies.values():
        for reply in replies:
            validate(reply, "reply")


def test_resources_fit_the_published_schema():
    validate(user("ann", {"account": "prod", "groups": ["readers"]}, revision=1), "resource")
    validate(group("readers", managed_policies=["ReadOnlyAccess"]), "resource")
    validate(zone("example.org", record("@", "A", alias={"name": "www.example.org."})), "resource")


def test_a_job_fits_its_schema_and_carries_no_desired_state(fleet):
    fleet.dispatcher()
    fleet.client.put(user("ann", tags={"team": "platform"})).accepted()

    body = fleet.client.wait_until(
        lambda: fleet.client.channel.basic_get("tfleet.jobs")[2], "a job"
    )

    validate(json.loads(body), "job")
    assert b"platform" not in body


def test_queues_are_durable_quorum_queues(fleet):
    fleet.dispatcher()

    for name in ("tfleet.events", "tfleet.jobs", "tfleet.dead"):
        queue = fleet.broker.api("GET", f"queues/{fleet.vhost}/{name}")
        assert (queue["type"], queue["durable"]) == ("quorum", True), name


def test_a_result_also_goes_to_the_results_exchange_under_account_family_and_status(fleet):
    fleet.up()
    seen = fleet.client.subscribe("tfleet.results")

    results = fleet.client.put(user("ann", "prod", "dev")).results()

    fleet.client.wait_until(lambda: len(seen) >= 2, "both results")
    assert {delivery.routing_key: delivery.json["data"] for delivery in seen} == {
        "prod.iam.applied": results["prod/iam"],
        "dev.iam.applied": results["dev/iam"],
    }


def test_every_log_line_of_a_run_is_json_with_its_account_stack_run_and_event(fleet):
    [worker] = fleet.up()
    sent = fleet.client.put(user("ann"))
    run_id = sent.result()["run_id"]
    worker.wait_for_log("run finished")

    lines = [json.loads(line) for line in worker.stderr.splitlines()]

    assert all({"timestamp", "level", "message"} <= line.keys() for line in lines)
    messages = [line["message"] for line in lines]
    for line in lines[messages.index("run started") : messages.index("run finished") + 1]:
        span = line["span"]
        assert (span["account"], span["stack"], span["run"]) == ("prod", "iam", run_id)
        assert sent.event["id"] in span["event"]


def test_no_credential_reaches_a_log_a_reply_or_the_bucket(fleet):
    env = {"TFLEET_LOG": "debug"}
    services = [fleet.dispatcher(env), fleet.worker(env)]
    result = fleet.client.put(user("ann")).result()

    stored = [fleet.stored(fleet.prod, "iam", suffix) for suffix in (".tfstate", ".manifest.json")]
    everything = json.dumps([result, stored, [service.stderr for service in services]])

    for secret in (fleet.env["AWS_SECRET_ACCESS_KEY"], "guest:guest"):
        assert secret not in everything
