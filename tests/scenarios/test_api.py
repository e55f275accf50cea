"""The HTTP API: events in, lists, streams, errors and limits."""

import json
from itertools import chain, islice

import pika

from harness.api import Api, grant
from harness.client import Sent
from harness.resources import delete_event, put_event, user, zone
from harness.waiting import wait_until


def test_an_event_is_followed_from_its_receipt_to_a_held_plan_and_on_to_applied(fleet):
    fleet.configure(dispatcher={"sample": "100ms"})
    first, second = (fleet.api(fleet.dispatcher()) for _ in range(2))
    event = put_event(user("ann", tags={"team": "<b>dns</b>"}))
    with first.stream("results") as results, first.stream("changes") as changes:
        overview = changes.until("overview")
        assert [it["name"] for it in overview["accounts"]] == ["dev", "prod", "staging"]
        assert overview["stacks"] == []

        accepted = first.post("events", event, wait=1)
        assert (accepted.status, accepted.json["done"]) == (202, False)
        assert accepted.json["stacks"] == [{"account": "prod", "stack": "iam"}]
        changes.until("stacks", lambda stacks: stacks[0]["phase"] == "queued")

        fleet.worker()
        receipt = second.get("events", source="tests", id=event["id"], wait=300)
        assert (receipt.status, receipt.json["results"][0]["status"]) == (200, "applied")
        assert results.until("result")["data"] == receipt.json["results"][0]
        assert second.result(event) == receipt.json["results"][0]

        [stored] = first.get("resources", stack="prod/iam").ok["items"]
        assert stored["resource"]["spec"]["tags"] == {"team": "<b>dns</b>"}
        held = first.result(deletion := delete_event("iam_user", "ann"))
        [summary] = changes.until("stacks", lambda stacks: stacks[0].get("attention"))
        assert summary["plans"] == [held["plan_id"]]

    [plan] = first.get("plans").ok["items"]
    assert "- delete aws_iam_user.ann" in plan["diff"]
    with fleet.rule("hold_before", fleet.prod, action="DeleteUser") as hold:
        approve = first.with_headers({"Idempotency-Key": "once"})
        answers = [approve.post(f"plans/{plan['plan_id']}/approve", {}).ok for _ in range(2)]
        assert [answer["state"] for answer in answers] == ["approved"] * 2
        hold.wait()
        fleet_now = first.get("workers").ok
        [worker], [lease] = fleet_now["workers"], fleet_now["leases"]
        assert (lease["worker"], lease["stack"]) == (worker["id"], "iam")
        assert first.get("stacks/prod/iam").ok["run_id"] == lease["run_id"]
        with first.stream("logs/stream", of="prod/iam") as log:
            start = list(islice(log, 2))

    # Both streams resume from another dispatcher, with nothing missing or repeated.
    with second.with_headers({"Last-Event-ID": log.last_id}).stream("logs/stream", of="a/b") as log:
        *lines, end = chain(start, log)
    whole = second.get("logs", of=lease["run_id"]).ok["lines"]
    assert [line.data["text"] for line in lines] == [line["text"] for line in whole]
    assert (end.name, whole[-1]["text"].split(":")[0]) == ("end", "applied")
    with second.stream("results", after=results.last_id) as missed:
        statuses = [event.data["data"]["status"] for event in islice(missed, 2)]
    assert statuses == ["awaiting_approval", "applied"]
    with second.stream("results", after="1-1") as stale:
        assert next(iter(stale)).name == "gap"

    assert first.result(deletion, until="final")["status"] == "applied"
    assert first.get(f"runs/{lease['run_id']}").ok["changes"]["delete"] == 1
    samples = wait_until(lambda: first.get("load").ok["samples"], "samples")
    assert max(sample["backlog"] for sample in samples) == 1
    assert sum(sample["results"] for sample in samples) == 2
    assert all((it["latency_p95_ms"] is None) == (it["results"] == 0) for it in samples)


def test_pages_give_each_item_once_and_the_overview_keeps_up_with_the_ledger(fleet):
    api = fleet.api(fleet.dispatcher())
    assert api.post("pause", {"scope": "*"}).ok
    zones = [zone(f"z{n}.example.org", account=["prod", "dev"][n % 2]) for n in range(25)]
    assert api.post("events", put_event(*zones, user("ann")), wait=300).ok

    pages = api.pages("stacks", limit=10)
    assert [len(page) for page in pages] == [10, 10, 6]
    assert list(chain(*pages)) == list(fleet.status().values())
    found = api.pages("stacks", scope="dev", family="route53", search="Z1", phase="parked")
    assert len(found[0]) == 6
    for spelling in ("route53/z0.example.org", "route53%2Fz0.example.org"):
        assert api.get(f"stacks/prod/{spelling}").ok["graph"]["nodes"][0]["paused"]

    # A second request reads no stack from Redis again.
    def reads():
        return fleet.redis.client.info("commandstats")["cmdstat_hkeys"]["calls"]

    before = reads()
    assert (len(api.get("overview").ok["stacks"]), reads()) == (26, before)

    # Entries that share a millisecond, and a page's edge.
    for number in range(7):
        deed = {"actor": f"n{number}", "action": "pause", "scopes": ["staging"]}
        fleet.redis.client.xadd("tfleet:1:history", {"deed": json.dumps(deed)}, f"{2**42}-{number}")
    history = chain(*api.pages("history", scope="staging", limit=3))
    assert [entry["actor"] for entry in history] == [*(f"n{6 - n}" for n in range(7)), "local"]

    with api.stream("changes") as changes:
        assert all(it["paused"] for it in changes.until("overview")["stacks"])
        assert api.post("resume", {"scope": "*"}).ok
        assert changes.until("fleet")["pauses"] == []
        assert not any("paused" in it for it in api.get("overview").ok["stacks"])
        fleet.redis.client.flushall()
        assert changes.until("overview")["stacks"] == []


def test_every_error_is_a_problem_with_its_own_status(fleet):
    api = fleet.api(fleet.dispatcher())
    invalid = api.post("events", put_event(user("ann", "prdo"))).problem(422)
    assert invalid["errors"][0]["path"] == "/spec/access/0/account"
    assert "did you mean" in invalid["detail"]
    assert "limt" in api.get("stacks", limt=5).problem(400)["detail"]
    api.get("stacks", limit=1001).problem(400)
    api.post("events", put_event(user("ann")), wait=301).problem(400)
    api.post("events", b"{").problem(400)
    api.get("nothing").problem(404)
    api.get("stacks/prod/iam").problem(404)
    api.post(f"plans/{'0' * 32}/approve", {}).problem(404)
    assert api.get("cancel").headers["Allow"] == "POST"
    api.post("resume", {"scope": "prod"}).problem(409)
    api.post("pause", {}).problem(422)
    api.with_headers({"Content-Type": "text/plain"}).post("pause", {"scope": "*"}).problem(415)
    # The body is never sent, so the refusal must come from Content-Length.
    api.with_headers({"Content-Length": str((8 << 20) + 1)}).post("events", b"").problem(413)
    api.post("pause", {"scope": "*", "reason": "x" * (64 << 10)}).problem(413)
    assert "worker" in api.post("rebuild", {}).problem(503)["detail"]
    assert [api.get(path).ok["items"] for path in ("stacks", "pauses")] == [[], []]

    saved = b"\xef\xbb\xbf" + json.dumps(put_event(user("ann")), indent=1).encode()
    with api.stream("changes") as changes:
        fleet.redis.stop()
        api.post("events", saved).problem(503)
        assert "tfleet_backlog_jobs" not in api.metrics()
        fleet.redis.start()
        assert api.post("events", saved.replace(b"\n", b"\r\n")).status == 202
        assert changes.until("stacks")[0]["stack"] == "iam"


def test_a_rate_limited_caller_gets_retry_after_and_delays_no_other(fleet):
    grant(fleet, "token:busy", "viewer")
    grant(fleet, "token:calm", "viewer")
    api = Api(fleet.url(fleet.dispatcher(http={"rate": 1, "burst": 5, "streams": 1})))
    busy, calm = api.signed("busy"), api.signed("calm")

    with busy.stream("results"):
        assert "streams" in busy.get("results").problem(429)["detail"]
    for caller in (busy, api.signed("nobody")):
        refused = next(it for it in (caller.get("me") for _ in range(1000)) if it.status == 429)
        assert refused.headers["Retry-After"] == "1"
    assert calm.get("results").status == 200


def test_binary_mode_works_on_both_transports_and_a_contradicting_header_is_refused(fleet):
    api = fleet.api(fleet.dispatcher())
    fleet.worker()
    event = put_event(user("ann"))
    attributes = {name: it for name, it in event.items() if name != "data"} | {"dryrun": "true"}

    binary = api.with_headers({f"ce-{name}": it for name, it in attributes.items()})
    assert binary.result(event["data"])["status"] == "planned"
    contradicted = api.with_headers({"ce-dryrun": "true"}).post("events", put_event(user("ann")))
    assert b"contradicts" in contradicted.body

    client = fleet.client
    headers = {f"cloudEvents:{name}": it for name, it in (attributes | {"id": "2"}).items()}
    properties = pika.BasicProperties(
        headers=headers, reply_to=client.reply_queue, correlation_id="2"
    )
    client.channel.basic_publish("tfleet.events", "tests", json.dumps(event["data"]), properties)
    assert Sent(client, event, "2").result()["status"] == "planned"
    assert fleet.prod.users() == set()
