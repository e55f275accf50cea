"""Batches and terraform's own way give the same cloud, state, results and input for the policy."""

import json
import re

import pytest

from harness.hosted import Hosted
from harness.plain import Plain
from harness.resources import zone
from harness.sandbox import finish
from scenarios.zone_changes import versions

DOMAIN = "example.org"
STACK = f"route53/{DOMAIN}"
COMPARED = ("status", "reason", "message", "changes", "resources", "held", "outputs", "undeclared")
OWN_NAMES = [
    (r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b", "CHECK"),
    (r"ns-\d+\.awsdns-0\d\.example", "SERVER"),
    (r'("reference_name": "[0-9a-f]{8})[^"]*', r"\1"),
]


class Side:
    def __init__(self, sandbox, account, batches):
        self.sandbox, self.account = sandbox, account
        self.policy_input = sandbox.folder / f"{account.name}-plan.json"
        self.overrides = {
            "terraform": {"route53_batches": batches},
            "policy": {"command": ["sh", "-c", f"cat > {self.policy_input}"]},
        }

    def start(self, records):
        file = self.sandbox.write(zone(DOMAIN, *records, account=self.account.name))
        return self.sandbox.start("run", file, "--json", "--approve", **self.overrides)

    def seen(self, result):
        assert result["status"] == "applied", result
        hosted = Hosted.find(self.account, DOMAIN)
        checks = self.account.route53.list_health_checks()["HealthChecks"]
        configs = {it["Id"]: it["HealthCheckConfig"] for it in checks}
        state = self.sandbox.state(self.account, STACK)
        plan = json.loads(self.policy_input.read_text())
        seen = {
            "result": {key: result.get(key) for key in COMPARED},
            "sets": [
                set_in(it) | {"Check": configs.get(it.get("HealthCheckId"))} for it in hosted.sets()
            ],
            "checks": len(checks),
            "state": {f"{it['type']}.{it['name']}": stored(it) for it in state["resources"]},
            "outputs": state["outputs"],
            "plan": {
                it["address"]: planned(it["change"])
                for it in plan["resource_changes"]
                if it["change"]["actions"] != ["no-op"]
            },
        }
        text = json.dumps(seen).replace(hosted.id, "ZONE")
        for pattern, placeholder in OWN_NAMES:
            text = re.sub(pattern, placeholder, text)
        return json.loads(text)


def stored(resource):
    [instance] = resource["instances"]
    return {"schema": instance["schema_version"], **set_in(instance["attributes"])}


def planned(change):
    return {key: set_in(change[key]) for key in ("actions", "before", "after", "after_unknown")}


def set_in(value):
    """In order, and without blanks, whose spelling differs after a write and after a read."""
    if isinstance(value, dict):
        inner = {key: set_in(it) for key, it in value.items()}
        return {key: it for key, it in inner.items() if it}
    if isinstance(value, list):
        return sorted(filter(None, map(set_in, value)), key=str)
    return value


def differences(ours, theirs, path):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in ours | theirs:
            yield from differences(ours.get(key), theirs.get(key), f"{path}/{key}")
    elif ours != theirs:
        yield f"{path}: {ours} against {theirs}"


def differential(sandbox, seed, steps):
    sandbox.configure(accounts={name: {"route53_rate": 1000} for name in sandbox.accounts})
    ours, theirs = Side(sandbox, sandbox.prod, True), Side(sandbox, sandbox.dev, False)
    for step, records in enumerate(versions(seed, steps)):
        runs = [side.start(records) for side in (ours, theirs)]
        results = [finish(run, 300).result for run in runs]

        found, expected = ours.seen(results[0]), theirs.seen(results[1])
        report = "\n".join(differences(found, expected, f"step {step}"))
        assert not report, report

    writes = [len(sandbox.calls(it.account, action="ChangeResource.*")) for it in (ours, theirs)]
    assert writes[0] == steps < writes[1]


@pytest.mark.slow
def test_both_ways_agree_and_plain_terraform_has_nothing_to_do(sandbox):
    differential(sandbox, seed=1, steps=3)

    rendered = sandbox.tfleet("state", "config", f"prod/{STACK}")
    for binary in ("tofu", "terraform"):
        plain = Plain(sandbox, sandbox.prod, STACK, json.loads(rendered.stdout), binary)
        plain.init()
        plain.check("plan", "-detailed-exitcode")
        plain.check("plan", "-detailed-exitcode", "-refresh=false")


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(2, 8))
def test_both_ways_agree_on_longer_sequences(sandbox, seed):
    differential(sandbox, seed, steps=6)
