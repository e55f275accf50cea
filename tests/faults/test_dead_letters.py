"""`tfleet dead`."""

import json

from faults.checks import assert_settled, succeeds
from harness.resources import user
from harness.waiting import DEADLINE


def wait_for_letters(fleet, count):
    """Waits for that many, since letters that were looked at take a moment to return."""
    client = fleet.client
    client.wait_until(lambda: client.depth("tfleet.dead") == count, f"{count} dead letters")


def listed(fleet, count):
    wait_for_letters(fleet, count)
    letters = fleet.tfleet("dead", "list", "--json").lines
    wait_for_letters(fleet, count)
    return letters


def test_looking_at_a_dead_letter_leaves_it_in_place(fleet):
    fleet.dispatcher()
    fleet.client.publish(b"not an event")

    [letter] = listed(fleet, 1)

    assert letter["bytes"] == len("not an event")
    assert letter["reason"]
    assert fleet.tfleet("dead", "show", letter["id"]).stdout.strip() == "not an event"
    assert listed(fleet, 1) == [letter]


def test_dropping_one_dead_letter_keeps_the_others(fleet):
    fleet.dispatcher()
    fleet.client.publish(b"first")
    fleet.client.publish(b"second")
    first, second = listed(fleet, 2)

    assert fleet.tfleet("dead", "drop", first["id"]).code == 0

    assert listed(fleet, 1) == [second]


def test_a_replayed_event_is_run_and_answered_on_its_original_reply_queue(fleet):
    fleet.dispatcher().stop()
    sent = fleet.client.put(user("ann"))
    # RabbitMQ sets a rejected event aside as it does one that has used up its deliveries.
    channel = fleet.new_client().channel
    delivery, _, _ = next(channel.consume("tfleet.events", inactivity_timeout=DEADLINE))
    channel.basic_reject(delivery.delivery_tag, requeue=False)
    channel.cancel()
    [letter] = listed(fleet, 1)
    assert json.loads(fleet.tfleet("dead", "show", letter["id"]).stdout) == sent.event
    fleet.up()

    assert fleet.tfleet("dead", "replay", letter["id"]).code == 0

    succeeds(sent)
    assert listed(fleet, 0) == []
    assert_settled(fleet, user("ann"))
