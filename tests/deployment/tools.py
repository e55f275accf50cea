"""The programs that read what deploy/ ships."""

import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import yaml

from harness.paths import ROOT, TOOLS, clean_environment
from harness.process import Json
from harness.waiting import DEADLINE

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/tfleet"


def run(home: Path, program: str | Path, *arguments: str | Path, **env: str) -> str:
    """Gives what it printed, and raises `RuntimeError` with its error output if it fails."""
    environment = clean_environment(home) | env
    found = shutil.which(program, path=f"{environment['PATH']}:{TOOLS.parent / 'checks/bin'}")
    assert found, f"{program} is missing: run scripts/setup-checks"
    done = subprocess.run(
        [found, *arguments], env=environment, cwd=home, capture_output=True, timeout=DEADLINE
    )
    if done.returncode != 0:
        raise RuntimeError(f"{program} failed:\n{done.stdout.decode()}{done.stderr.decode()}")
    return done.stdout.decode()


def values_file(folder: Path, values: Mapping[str, object]) -> Path:
    path = folder / "values.yaml"
    path.write_text(yaml.safe_dump({"image": {"repository": "tfleet"}, "config": "#", **values}))
    return path


def render(folder: Path, values: Mapping[str, object]) -> dict[str, Json]:
    """The chart's objects, under `<kind>/<name>`."""
    given = values_file(folder, values)
    text = run(folder, "helm", "template", "tfleet", CHART, "-n", "infra", "--values", given)
    return {f"{it['kind']}/{it['metadata']['name']}": it for it in yaml.safe_load_all(text) if it}
