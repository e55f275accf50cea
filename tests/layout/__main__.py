"""Checks every crate of the workspace, and prints each broken rule with its file and line."""

import os
import sys
import tomllib
from pathlib import Path

from layout import rules
from layout.modules import Crate


def main() -> int:
    os.chdir(Path(__file__).parents[2])
    members = tomllib.loads(Path("Cargo.toml").read_text())["workspace"]["members"]
    folders = sorted(folder for pattern in members for folder in Path().glob(pattern))
    problems: list[str] = []
    for folder in folders:
        for root in (folder / "src/lib.rs", folder / "src/main.rs"):
            if root.exists():
                crate = Crate(root)
                problems += rules.cycles(crate)
                if folder.name == "worker":
                    problems += rules.worker(crate)
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
