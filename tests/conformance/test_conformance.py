"""The conformance run, against the emulator alone."""

import sys

import pytest

from harness.paths import ROOT
from harness.sandbox import finish


def conformance(sandbox):
    roles = [sandbox.prod.role, sandbox.dev.role]
    command = [sys.executable, "-m", "conformance", *roles, "--yes", "--image", "ami-03cf127a"]
    env = {"PYTHONPATH": str(ROOT / "tests"), "TFLEET_BIN": str(sandbox.binary)}
    return finish(sandbox.spawn("conformance", command, env), timeout=1800)


def test_an_account_that_holds_anything_is_refused_and_left_alone(sandbox):
    sandbox.dev.iam.create_user(UserName="ann")
    since = sandbox.cloud.mark()

    outcome = conformance(sandbox)

    assert (outcome.code, "user/ann" in outcome.stdout) == (2, True), outcome
    assert [it for it in sandbox.calls(since=since) if it.writes] == []


@pytest.mark.soak
def test_every_row_passes(sandbox):
    outcome = conformance(sandbox)

    print(outcome.stdout)
    assert (outcome.code, "FAILED" in outcome.stdout) == (0, False), outcome
