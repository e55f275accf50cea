"""Which account an access key belongs to, and what it may do.

moto finds out by searching every account on every call, and lets role sessions live for ever.
"""

import json
import re
import time
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from math import inf
from urllib.parse import parse_qsl

from emulator.calls import Call

DEFAULT_ACCOUNT = "123456789012"
READ_ONLY = "-read"
"""Ends the name of a role that may change nothing."""


def static_key(account: str) -> str:
    """An access key that is always valid, and names its own account."""
    return f"AKIA{account}TEST"


def partition_of(region: str) -> str:
    return "aws-us-gov" if region.startswith("us-gov-") else "aws"


@dataclass(frozen=True)
class Identity:
    account: str
    expires: float = inf
    role: str = ""
    session: str = ""
    session_policy: str = "{}"

    def may(self, call: Call) -> bool:
        """All of IAM that is evaluated: read-only roles, and a session policy's `Deny`."""
        if self.role.endswith(READ_ONLY) and call.writes:
            return False
        return not any(
            it["Effect"] == "Deny"
            and it["Action"] == f"{call.service}:{call.action}"
            and not any(fnmatchcase(call.key, pattern) for pattern in it["NotResource"])
            for it in json.loads(self.session_policy).get("Statement", [])
        )

    @property
    def expired(self) -> bool:
        return time.time() > self.expires


class Identities:
    def __init__(self) -> None:
        self._sessions: dict[str, Identity] = {}

    def of(self, access_key: str) -> Identity:
        if static := re.fullmatch(static_key(r"(\d{12})"), access_key):
            return Identity(static[1])
        return self._sessions.get(access_key, Identity(DEFAULT_ACCOUNT))

    def remember(self, assume_role_request: bytes, assume_role_reply: bytes) -> None:
        asked = dict(parse_qsl(assume_role_request.decode()))
        fields = dict(re.findall(r"<(AccessKeyId|Expiration)>([^<]+)", assume_role_reply.decode()))
        self._sessions[fields["AccessKeyId"]] = Identity(
            account=asked["RoleArn"].split(":")[4],
            role=asked["RoleArn"].rpartition("/")[2],
            session=asked["RoleSessionName"],
            session_policy=asked.get("Policy", "{}"),
            expires=datetime.fromisoformat(fields["Expiration"]).timestamp(),
        )
