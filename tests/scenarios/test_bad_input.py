"""Bad input is answered with its location and its cause, and nothing is stored or applied."""

import pytest

from harness.resources import group, put_event, record, user, zone

GOOD = user("ann")

# A resource, the JSON Pointer to its error, and a word that the message must have.
ERRORS = {
    "unknown field": ({**group("readers"), "acount": "prod"}, "/acount", "account"),
    "unknown kind": ({**group("readers"), "kind": "iam_grop"}, "/kind", "iam_group"),
    "unknown account": (group("readers", "prud"), "/account", "prud"),
    "duplicate resource": (user("ANN"), "", "duplicate"),
    "duplicate record": (
        zone("example.org", record("www", "A", "192.0.2.1"), record("WWW", "A", "192.0.2.2")),
        "/spec/records/1",
        "duplicate",
    ),
    "bad address": (
        zone("example.org", record("www", "A", "192.0.2.300")),
        "/spec/records/0/values/0",
        "192.0.2.300",
    ),
    "CNAME at the apex": (
        zone("example.org", record("@", "CNAME", "example.net.")),
        "/spec/records/0",
        "CNAME",
    ),
}


@pytest.mark.parametrize("case", ERRORS)
def test_a_bad_file_is_refused_whole(sandbox, case):
    resource, _, cause = ERRORS[case]
    path = sandbox.write(GOOD, resource)

    for command in ("validate", "render", "run"):
        outcome = sandbox.tfleet(command, path)
        assert (outcome.code, outcome.stdout) == (2, ""), command
        assert f"{path.name}:" in outcome.stderr
        assert cause in outcome.stderr

    assert sandbox.calls() == []


def test_a_bad_event_is_rejected_whole(fleet):
    fleet.dispatcher()

    for case, (resource, pointer, cause) in ERRORS.items():
        sent = fleet.client.put(GOOD, resource)
        [error] = sent.rejected()["errors"]
        assert sent.rejected()["event_id"] == sent.event["id"]
        assert error["path"].startswith(f"/1{pointer}"), case
        assert cause in error["message"], case

    assert fleet.status() == {}
    assert fleet.client.depth("tfleet.jobs") == 0


def test_submit_sends_nothing_of_a_bad_file(fleet):
    fleet.dispatcher()

    assert fleet.submit(GOOD, group("readers", "prud")).code == 2
    assert fleet.status() == {}


def test_an_event_of_an_unknown_type_is_rejected(fleet):
    fleet.dispatcher()

    sent = fleet.client.send(put_event(GOOD) | {"type": "tfleet.resource.patch"})

    assert "type" in sent.rejected()["errors"][0]["message"]


def test_an_unreadable_message_is_dead_lettered_and_the_dispatcher_continues(fleet):
    fleet.dispatcher()
    bodies = [b"not json", b"\xff\x00", b"[]", b'{"type": "tfleet.resource.put"}']

    for body in bodies:
        fleet.client.publish(body)
    fleet.client.put(GOOD).accepted()

    fleet.client.wait_until(lambda: fleet.client.depth("tfleet.dead") == 4, "the dead letters")
    dead = [fleet.client.channel.basic_get("tfleet.dead")[2] for _ in bodies]
    assert sorted(dead) == sorted(bodies)
