"""Expiries in real time, which do not depend on the machine's speed."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Self

from harness.client import Client, Delivery
from harness.process import Json


def from_now(**span: float) -> str:
    return (datetime.now(UTC) + timedelta(**span)).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Expiry:
    moment: str
    client: Client
    published: list[Delivery]

    @classmethod
    def soon(cls, client: Client, prepare: Callable[[str], object]) -> Self:
        """One that comes only after `prepare`, which is given its moment, has ended.

        If `prepare` takes too long, it is called again with a later moment.
        """
        for seconds in (5, 15, 45, 100):
            moment = from_now(seconds=seconds)
            prepare(moment)
            expiry = cls(moment, client, client.subscribe())
            if not expiry.has_come():
                return expiry
        raise TimeoutError("every expiry came before its preparations had ended")

    def has_come(self) -> bool:
        return datetime.now(UTC) >= datetime.fromisoformat(self.moment)

    def result(self, account: str = "prod") -> Json:
        """What the fleet publishes for the account by itself."""

        def timed() -> list[Json]:
            results = (delivery.json["data"] for delivery in self.published)
            return [
                result
                for result in results
                if result["event_id"].startswith("timer-") and result["account"] == account
            ]

        result = self.client.wait_until(timed, f"a timer's result for {account}")[0]
        assert self.has_come(), f"a timer ran before {self.moment}: {result}"
        return result
