"""An upstream system: it publishes events over AMQP and reads the replies."""

import json
import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pika
import pika.exceptions

from harness.process import Json
from harness.resources import command_event, delete_event, put_event
from harness.waiting import DEADLINE

PROVISIONAL = ("awaiting_approval", "waiting")
"""The statuses after which a further result follows."""


@dataclass(frozen=True)
class Delivery:
    routing_key: str
    body: bytes

    @property
    def json(self) -> Json:
        return dict(json.loads(self.body))


class Client:
    """Its queues are durable and it reconnects, so it outlives a restart of the broker."""

    def __init__(self, *urls: str) -> None:
        self.reply_queue = f"replies-{uuid.uuid4().hex}"
        self.replies: defaultdict[str, list[Json]] = defaultdict(list)
        """Every reply that has been read, repeats included, by correlation id."""
        # A test may leave the connection unattended for longer than any heartbeat.
        self._parameters = [pika.URLParameters(f"{url}?heartbeat=0") for url in urls]
        self._consumers: dict[str, Callable[[Any, Any, bytes], None]] = {}
        self._connect()
        self._consume(self.reply_queue, self._keep_reply)

    def put(self, *resources: Json, dryrun: bool = False) -> "Sent":
        return self.send(put_event(*resources, dryrun=dryrun))

    def delete(
        self, kind: str, name: str, account: str | None = None, revision: int | None = None
    ) -> "Sent":
        return self.send(delete_event(kind, name, account, revision))

    def command(self, name: str, /, **data: object) -> "Sent":
        return self.send(command_event(name, **data))

    def ask(self, name: str, /, **data: object) -> Json:
        """The answer to a command that no result follows."""
        return dict(self.command(name, **data).accepted()["answer"])

    def send(self, event: Json, *, reply_to: str | None = None, confirm: bool = True) -> "Sent":
        """Each sending has a correlation id of its own, of a repeated event too."""
        correlation_id = self.publish(json.dumps(event).encode(), reply_to, confirm)
        return Sent(self, event, correlation_id)

    def publish(self, body: bytes, reply_to: str | None = None, confirm: bool = True) -> str:
        properties = pika.BasicProperties(
            content_type="application/cloudevents+json",
            delivery_mode=2,
            reply_to=reply_to or self.reply_queue,
            correlation_id=uuid.uuid4().hex,
        )

        def attempt() -> bool:
            channel = self.channel if confirm else self._unconfirmed
            channel.basic_publish("tfleet.events", "tests", body, properties, mandatory=confirm)
            return True

        self._retry(attempt, "the broker to take an event", DEADLINE)
        return str(properties.correlation_id)

    def subscribe(self, exchange: str = "tfleet.results", pattern: str = "#") -> list[Delivery]:
        """A list that grows whenever this client waits."""
        deliveries: list[Delivery] = []
        queue = f"watch-{uuid.uuid4().hex}"
        self._consume(
            queue, lambda how, _, body: deliveries.append(Delivery(how.routing_key, body))
        )
        self.channel.queue_bind(queue, exchange, pattern)
        return deliveries

    def depth(self, queue: str) -> int:
        return int(self.channel.queue_declare(queue, passive=True).method.message_count)

    def wait_until[T](
        self, sign: Callable[[], T | None], what: str, timeout: float = DEADLINE
    ) -> T:
        """Reads from the broker until `sign` gives a true value."""

        def attempt() -> T | None:
            if not (value := sign()):
                self._connection.process_data_events(time_limit=0.1)
            return value

        return self._retry(attempt, what, timeout)

    def close(self) -> None:
        with suppress(pika.exceptions.AMQPError):
            self._connection.close()

    def _retry[T](self, attempt: Callable[[], T | None], what: str, timeout: float) -> T:
        deadline = time.monotonic() + timeout
        last_error: Exception | None = None
        while time.monotonic() < deadline:
            try:
                if not (self.channel.is_open and self._unconfirmed.is_open):
                    self.close()
                    self._connect()
                if value := attempt():
                    return value
            except (pika.exceptions.AMQPError, OSError) as error:
                last_error = error
                time.sleep(0.1)
        raise TimeoutError(f"waited {timeout:g} s for {what}") from last_error

    def _connect(self) -> None:
        self._connection = pika.BlockingConnection(self._parameters)
        self.channel = self._connection.channel()
        self.channel.confirm_delivery()
        self._unconfirmed = self._connection.channel()
        for queue, keep in self._consumers.items():
            self._consume(queue, keep)

    def _consume(self, queue: str, keep: Callable[[Any, Any, bytes], None]) -> None:
        def on_message(channel: Any, method: Any, properties: Any, body: bytes) -> None:
            keep(method, properties, body)
            channel.basic_ack(method.delivery_tag)

        self._consumers[queue] = keep
        # A classic queue lives on one node, which a test of a cluster may take away.
        kind = "quorum" if len(self._parameters) > 1 else "classic"
        self.channel.queue_declare(queue, durable=True, arguments={"x-queue-type": kind})
        self.channel.basic_consume(queue, on_message)

    def _keep_reply(self, _method: Any, properties: Any, body: bytes) -> None:
        self.replies[properties.correlation_id].append(json.loads(body))


@dataclass(frozen=True)
class Sent:
    """One sending of an event. The methods wait for replies, and return their `data`."""

    client: Client
    event: Json
    correlation_id: str

    def received(self, type: str) -> list[Json]:
        """What has been read so far. Delivery is at least once, so repeats are dropped."""
        replies = {reply["id"]: reply for reply in self.client.replies[self.correlation_id]}
        return [reply["data"] for reply in replies.values() if reply["type"] == f"tfleet.{type}"]

    def accepted(self, timeout: float = DEADLINE) -> Json:
        return self._verdict("accepted", timeout)

    def rejected(self, timeout: float = DEADLINE) -> Json:
        return self._verdict("rejected", timeout)

    def results(self, *, final: bool = False, timeout: float = DEADLINE) -> dict[str, Json]:
        """Each stack's first result, or its final one, under `<account>/<stack>`."""
        stacks = {_label(stack) for stack in self.accepted(timeout)["stacks"]}

        def so_far() -> dict[str, Json]:
            return {
                _label(result): result
                for result in reversed(self.received("result"))
                if not (final and result["status"] in PROVISIONAL)
            }

        what = f"results from {sorted(stacks)} for event {self.event['id']}"
        self.client.wait_until(lambda: so_far().keys() >= stacks, what, timeout)
        return so_far()

    def result(self, *, final: bool = False, timeout: float = DEADLINE) -> Json:
        """The same, of an event that touches one stack."""
        [result] = self.results(final=final, timeout=timeout).values()
        return result

    def nth_result(self, number: int, timeout: float = DEADLINE) -> Json:
        """Counted from 1, in the order of their arrival."""
        what = f"result {number} of event {self.event['id']}"
        return self.client.wait_until(lambda: self.received("result")[number - 1 :], what, timeout)[
            0
        ]

    def statuses(self, *, final: bool = False, timeout: float = DEADLINE) -> dict[str, str]:
        results = self.results(final=final, timeout=timeout)
        return {stack: result["status"] for stack, result in results.items()}

    def _verdict(self, expected: str, timeout: float) -> Json:
        verdicts = self.client.wait_until(
            lambda: self.received("accepted") + self.received("rejected"),
            f"event {self.event['id']} to be {expected}",
            timeout,
        )
        assert self.received(expected), f"the event was not {expected}: {verdicts}"
        return self.received(expected)[0]


def _label(stack: Json) -> str:
    return f"{stack['account']}/{stack['stack']}"
