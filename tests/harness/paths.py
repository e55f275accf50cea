"""Where the programs are, and the environment that they are given."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools/env"
BIN = TOOLS / "bin"
AXE = ROOT / ".tools/checks/axe/node_modules/axe-core/axe.min.js"
PROVIDER_MIRROR = TOOLS / "plugins"
OLDEST_REDIS = ROOT / ".tools/checks/redis/bin/redis-server"
GITEA = ROOT / ".tools/checks/gitea/bin/gitea"
OFFLINE = {"AWS_EC2_METADATA_DISABLED": "true", "CHECKPOINT_DISABLE": "1"}


def tfleet_binary() -> Path:
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug/tfleet"
    return Path(os.environ.get("TFLEET_BIN") or built).resolve()


def clean_environment(home: Path) -> dict[str, str]:
    """Built from nothing, so that no credential or setting of the user's reaches a test."""
    return {
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "LANG": "C.UTF-8",
        **OFFLINE,
    }
