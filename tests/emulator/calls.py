"""What the emulator records about a call, and how tests pick calls out."""

import re
from dataclasses import dataclass, field


@dataclass
class Call:
    account: str
    """Whose credentials signed the call. For `AssumeRole` that is the caller, not the role."""
    region: str
    service: str
    action: str
    method: str
    key: str
    """What it acts on: an S3 key or listed prefix, an IAM name, a role's ARN, or else the path."""
    access_key: str
    run: str | None
    """The `x-amz-meta-tfleet-run` header."""
    conditional: bool
    status: int = 0
    sequence: int = 0
    """The call's place in the order in which calls took effect, from 1."""
    time: float = 0.0
    """When it took effect, in seconds since the epoch."""
    role: str = ""
    """The name of the role whose session signed the call."""
    session: str = ""
    """That session's name."""
    user_agent: str = ""
    asked: dict[str, str] = field(default_factory=dict)
    """The parameters of an `AssumeRole`."""
    cost: float = 0.0
    """The emulator's own processor time for it, in seconds."""

    @property
    def writes(self) -> bool:
        reads = ("Get", "Head", "List", "Describe", "Search", "AssumeRole", "Generate")
        return not self.action.startswith(reads)


@dataclass(frozen=True)
class Match:
    """Regular expressions, each of which must match the whole of its field."""

    account: str = ".*"
    service: str = ".*"
    action: str = ".*"
    key: str = ".*"

    def covers(self, call: Call) -> bool:
        return all(
            re.fullmatch(pattern, getattr(call, field)) for field, pattern in vars(self).items()
        )
