"""The rows of a conformance run."""

import sys
from collections.abc import Callable


class NotChecked(Exception):
    """The check cannot be made in these accounts."""


class Table:
    def __init__(self) -> None:
        self.rows: list[tuple[str, str, str]] = []

    @property
    def has_failed(self) -> bool:
        return any(outcome.startswith("FAILED") for *_, outcome in self.rows)

    def run[*A](
        self, subject: str, step: str, check: Callable[[*A], object], *arguments: *A
    ) -> bool:
        print(f"{subject}: {step}", file=sys.stderr)
        try:
            check(*arguments)
            outcome = "ok"
        except NotChecked as why:
            outcome = f"not checked: {why}"
        except Exception as error:
            outcome = f"FAILED: {type(error).__name__}: {' '.join(str(error).split())[:600]}"
        self.rows.append((subject, step, outcome))
        return not outcome.startswith("FAILED")

    def __str__(self) -> str:
        first, second = (max(len(row[n]) for row in self.rows) for n in (0, 1))
        return "\n".join(f"{a:<{first}}  {b:<{second}}  {c}" for a, b, c in self.rows)
