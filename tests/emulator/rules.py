"""Rules that make chosen calls fail, or stop them until a test lets them go."""

import threading
import uuid
from dataclasses import dataclass, field
from typing import Literal

from emulator.calls import Call, Match

type Refusal = Literal["throttle", "unavailable", "deny", "bad_credentials", "absent", "empty"]
type Effect = Refusal | Literal["hold_before", "hold_after", "hold_then_drop"]


@dataclass
class Rule:
    match: Match
    effect: Effect
    skip: int
    """How many matching calls pass before the rule bites."""
    times: int | None
    """How many it then catches; None is all of them."""
    caught: list[Call] = field(default_factory=list)
    lifted: threading.Event = field(default_factory=threading.Event)

    def claims(self, call: Call) -> bool:
        if self.lifted.is_set() or self.times == 0 or not self.match.covers(call):
            return False
        if self.skip > 0:
            self.skip -= 1
            return False
        if self.times is not None:
            self.times -= 1
        return True


class Rules:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rules: dict[str, Rule] = {}

    def add(self, rule: Rule) -> str:
        rule_id = uuid.uuid4().hex
        with self._lock:
            self._rules[rule_id] = rule
        return rule_id

    def __getitem__(self, rule_id: str) -> Rule:
        return self._rules[rule_id]

    def claim(self, call: Call) -> Rule | None:
        """The oldest rule that wants this call."""
        with self._lock:
            return next((rule for rule in self._rules.values() if rule.claims(call)), None)
