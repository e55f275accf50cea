"""Which account an access key belongs to.

moto finds out by searching every account on every call, and lets role sessions live for ever.
"""

import re
import time
from dataclasses import dataclass
from datetime import datetime
from math import inf

DEFAULT_ACCOUNT = "123456789012"


def static_key(account: str) -> str:
    """An access key that is always valid, and names its own account."""
    return f"AKIA{account}TEST"


def partition_of(region: str) -> str:
    return "aws-us-gov" if region.startswith("us-gov-") else "aws"


@dataclass(frozen=True)
class Identity:
    account: str
    expires: float = inf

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

    def remember(self, role_arn: str, assume_role_reply: bytes) -> None:
        fields = dict(re.findall(r"<(AccessKeyId|Expiration)>([^<]+)", assume_role_reply.decode()))
        self._sessions[fields["AccessKeyId"]] = Identity(
            account=role_arn.split(":")[4],
            expires=datetime.fromisoformat(fields["Expiration"]).timestamp(),
        )
