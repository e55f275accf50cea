"""What Route 53 keeps for an account beside its zones: its allowance, and pending changes."""

import math
import secrets
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any


@dataclass
class Bucket:
    size: int
    per_second: int
    used: float = 0.0
    at: float = field(default_factory=time.monotonic)

    def take(self, count: int) -> bool:
        now = time.monotonic()
        self.used, self.at = max(0.0, self.used - (now - self.at) * self.per_second), now
        has_room = self.used + count <= self.size
        self.used += count if has_room else 0
        return has_room


@dataclass
class Route53Account:
    is_limited: bool = False
    """Off unless a test asks, since the tests' own clients do not retry."""
    calls: Bucket = field(default_factory=lambda: Bucket(50, 10))
    changes: Bucket = field(default_factory=lambda: Bucket(1500, 100))
    submitted: dict[str, float] = field(default_factory=dict)
    held_since: float = math.inf
    """Later changes stay `PENDING`. Others are `INSYNC` when they are first asked about."""
    signed_zones: set[str] = field(default_factory=set)

    def set_limited(self, is_limited: bool) -> None:
        """The allowance starts full, as after some idle time."""
        self.is_limited, self.calls.used, self.changes.used = is_limited, 0.0, 0.0

    def admits(self, bucket: Bucket, count: int = 1) -> bool:
        return not self.is_limited or bucket.take(count)

    def submit(self) -> dict[str, Any]:
        change = f"C{secrets.token_hex(8).upper()}"
        self.submitted[change] = time.monotonic()
        return _change_info(change, "PENDING")

    def look_up(self, change: str) -> dict[str, Any]:
        is_held = self.submitted[change] >= self.held_since
        return _change_info(change, "PENDING" if is_held else "INSYNC")


def _change_info(change: str, status: str) -> dict[str, Any]:
    at = datetime.now(UTC).replace(microsecond=0)
    return {"ChangeInfo": {"Id": f"/change/{change}", "Status": status, "SubmittedAt": at}}
