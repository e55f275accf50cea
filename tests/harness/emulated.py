"""`python -m harness.emulated COMMAND...` runs a command for which AWS is a fresh emulator."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from emulator.identity import DEFAULT_ACCOUNT
from harness.cloud import emulator
from harness.paths import OFFLINE


def main(command: list[str]) -> int:
    # cargo needs the user's environment, so only what could lead to a real account is removed.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "TFLEET_"))}
    env.update(OFFLINE, AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    with tempfile.TemporaryDirectory() as folder, emulator(Path(folder) / "emulator") as cloud:
        return subprocess.call(command, env={**env, **cloud.environment(DEFAULT_ACCOUNT)})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
