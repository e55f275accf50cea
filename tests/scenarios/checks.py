"""Assertions that several scenarios share."""

from harness.process import Json
from harness.sandbox import Outcome


def verdict(result: Json) -> tuple[str, str]:
    return result["status"], result["reason"]


def changes(result: Json) -> dict[str, int]:
    """The counts that are not zero."""
    return {action: count for action, count in result["changes"].items() if count}


def assert_one_sentence(outcome: Outcome, code: int, *mentions: str) -> None:
    """The command failed with a one-line error, which contains each of `mentions`."""
    lines = [line for line in outcome.stderr.splitlines() if line and not line.startswith("{")]
    assert (outcome.code, len(lines), outcome.stdout) == (code, 1, ""), outcome
    for mention in mentions:
        assert mention in lines[0], outcome
