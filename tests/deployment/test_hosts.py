"""The image's recipe, the Compose file and the systemd units."""

import json
import re
import shutil
import stat
import tomllib

import pytest
import yaml

from deployment.container import DOCKERFILE
from deployment.tools import CHART, DEPLOY, run
from harness.paths import ROOT, tfleet_binary

UNITS = sorted((DEPLOY / "systemd").glob("*.service"))


def test_the_shipped_versions_are_the_tested_ones():
    pins = dict(re.findall(r"^([\w-]+)=(\S+)", (DEPLOY / "dev/conda.txt").read_text(), re.M))
    package = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]
    arguments = dict(re.findall(r"^ARG (\w+)=(\S+)", DOCKERFILE, re.M))
    mirror = (DEPLOY / "image/providers.tf").read_text()
    providers = dict(re.findall(r'(\w+) += \{.*version = "(.*)"', mirror))
    servers = yaml.safe_load((DEPLOY / "compose/compose.yaml").read_text())["services"]

    assert (arguments["OPENTOFU"], arguments["RUST"]) == (pins["opentofu"], package["rust-version"])
    assert "aws" in providers
    assert providers == {name: pins[f"terraform-provider-{name}"] for name in providers}
    for server in ("rabbitmq", "redis"):
        assert pins[f"{server}-server"].startswith(servers[server]["image"].split(":")[1] + ".")
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == package["version"]


def test_the_image_s_context_has_every_file_that_the_binary_is_built_from():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    context = [ROOT / line[1:] for line in lines if line.startswith("!")]
    members = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["members"]
    crates = [crate for member in members for crate in ROOT.glob(member)]

    needed = crates + [
        (source.parent / name).resolve()
        for crate in crates
        for source in crate.glob("src/**/*.rs")
        if source.stem != "tests" and source.parent.name != "tests"
        for name in re.findall(
            r'include_(?:str|bytes)!\((?:concat!\()?"([^"]+)"',
            source.read_text().partition("#[cfg(test)]\nmod tests {")[0],
        )
    ]

    assert ROOT / "dispatcher/assets" in needed
    assert [it for it in needed if not any(map(it.is_relative_to, context))] == []


def test_the_compose_file_is_valid_and_each_of_its_secrets_is_generated(tmp_path):
    deploy = shutil.copytree(
        DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns("secrets", "aws.env")
    )
    run(tmp_path, deploy / "compose/make-secrets")

    file = deploy / "compose/compose.yaml"
    model = json.loads(run(tmp_path, "docker-compose", "-f", file, "config", "--format", "json"))

    secrets = deploy / "compose/secrets"
    assert {it["file"] for it in model["secrets"].values()} <= set(map(str, secrets.iterdir()))
    assert stat.S_IMODE(secrets.stat().st_mode) == 0o700
    for name in ("dispatcher", "worker"):
        service = model["services"][name]
        wanted = {path for key, path in service["environment"].items() if key.endswith("_FILE")}
        given = {it["target"].removeprefix("/run/secrets/") for it in service["secrets"]}
        assert wanted == {f"/run/secrets/{target}" for target in given}
    assert [name for name, it in model["services"].items() if "build" in it] == ["dispatcher"]
    ports = [port for service in model["services"].values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    with pytest.raises(RuntimeError, match="exists"):
        run(tmp_path, deploy / "compose/make-secrets")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.name)
def test_the_systemd_unit_is_valid_and_sandboxed(tmp_path, unit):
    copy = tmp_path / unit.name
    copy.write_text(unit.read_text().replace("/usr/local/bin/tfleet", str(tfleet_binary())))

    # It only warns of an unknown key, on standard error.
    warnings = run(tmp_path, "sh", "-c", 'systemd-analyze verify "$0" 2>&1', copy)
    rating = run(tmp_path, "systemd-analyze", "security", "--offline=true", copy)

    assert unit.name not in warnings
    assert float(re.findall(r"exposure level for \S+ ([\d.]+)", rating)[0]) < 2
