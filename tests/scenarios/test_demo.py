"""`scripts/demo` works as the README says, and cleans up after itself."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness.net import http
from harness.paths import ROOT
from harness.process import alive
from harness.sandbox import finish
from harness.waiting import wait_until

pytestmark = pytest.mark.slow


def start_demo(sandbox, *arguments):
    return sandbox.spawn(
        "demo", [ROOT / "scripts/demo", *arguments], {"TFLEET_BIN": str(sandbox.binary)}
    )


def press_ctrl_c(demo):
    """Returns all that the demo had started."""
    started = demo.descendants()
    os.killpg(demo.pid, signal.SIGINT)
    assert demo.wait() == 130
    return started


def test_the_demo_applies_the_examples_can_be_explored_and_ends_on_ctrl_c(sandbox):
    demo = start_demo(sandbox, "--stay")
    demo.wait_until(lambda: "Ctrl-C" in demo.stdout, "it came up", timeout=300)
    assert "applied" in demo.stdout
    assert re.search(r"shop +group auditors", demo.stdout)
    settings = Path(re.search(r"source (\S+)", demo.stdout)[1])

    def explore(command):
        return finish(
            sandbox.spawn("explore", ["sh", "-c", f". {settings} && {command}"], cwd=ROOT)
        )

    again = explore("tfleet submit examples/ --json")
    assert explore("add-account lab env=dev").code == 0

    def results_in_lab():
        stacks = explore("tfleet status --json").lines
        return [it["result"] for it in stacks if it["account"] == "lab" and it.get("result")]

    [baseline] = wait_until(results_in_lab, "the new account to get its baseline")
    assert baseline["status"] == "applied"

    dashboard, token = re.search(r"dashboard is at (\S+)#token=(\S+)", demo.stdout).groups()
    signed = {"Authorization": f"Bearer {token}"}
    assert b"<title>tfleet</title>" in http("GET", dashboard)[1]
    assert b"route53/example.org" in http("GET", f"{dashboard}api/v1/overview", headers=signed)[1]
    assert set(again.statuses.values()) == {"unchanged"}
    started = press_ctrl_c(demo)
    wait_until(lambda: not any(map(alive, started)), "all of the demo's processes to end")
    assert not settings.parent.exists()


def test_ctrl_c_while_the_demo_starts_leaves_nothing_running(sandbox):
    demo = start_demo(sandbox)
    demo.wait_until(lambda: demo.named("beam"), "RabbitMQ began to start")

    started = press_ctrl_c(demo)

    wait_until(lambda: not any(map(alive, started)), "all of the demo's processes to end")
