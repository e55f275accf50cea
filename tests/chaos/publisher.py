"""The upstream system. It does no more to get its answers than the promises ask of it."""

import time
from collections.abc import Callable
from queue import SimpleQueue
from random import Random

from chaos.history import Exchange, History, Result
from chaos.workload import Change
from harness.client import Client
from harness.process import Json


class Publisher:
    """One thread drives it. Any thread may call the methods that end in `_soon`."""

    def __init__(self, client: Client, history: History, subnets: list[str]) -> None:
        self._subnets = subnets
        self._client = client
        self._history = history
        self._errands: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def send(self, change: Change) -> None:
        self._history.exchanges[change.id] = Exchange(change, time.time())
        # The client publishes again for as long as the broker does not confirm.
        self._client.send(change.event(self._subnets))

    def listen_until(self, sign: Callable[[], bool], what: str, timeout: float) -> None:
        def attend() -> bool:
            while self._client.replies:
                for reply in self._client.replies.popitem()[1]:
                    self._record(reply)
            while not self._errands.empty():
                self._errands.get()()
            return sign()

        self._client.wait_until(attend, what, timeout)

    def unanswered(self) -> list[Exchange]:
        return [e for e in self._history.exchanges.values() if not e.answered]

    def send_soon(self, change: Change) -> None:
        self._errands.put(lambda: self.send(change))

    def repeat_unanswered_soon(self) -> None:
        """Only for after Redis has lost data: at any other time it would hide a lost event."""

        def repeat() -> None:
            for exchange in self.unanswered():
                self._client.send(exchange.change.event(self._subnets))

        self._errands.put(repeat)

    def repeat_answered_soon(self, random: Random, reply_to: str | None = None) -> None:
        def repeat() -> None:
            answered = [e for e in self._history.exchanges.values() if e.answered]
            for exchange in random.sample(answered, min(len(answered), 5)):
                self._client.send(exchange.change.event(self._subnets), reply_to=reply_to)

        self._errands.put(repeat)

    def _record(self, reply: Json) -> None:
        data = reply["data"]
        exchange = self._history.exchanges[data["event_id"]]
        match reply["type"]:
            case "tfleet.accepted":
                exchange.accepted.append({stack["account"] for stack in data["stacks"]})
            case "tfleet.result":
                exchange.results.append(
                    Result(
                        reply["id"],
                        data["account"],
                        data["status"],
                        time.time(),
                        data["message"],
                        data["reason"],
                    )
                )
            case _:
                self._history.incidents.append(f"{data['event_id']} was rejected: {data}")
