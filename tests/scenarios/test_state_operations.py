"""`import`, `replace`, `state rm` and `state mv`."""

import pytest

from harness.modules import ECHO, allow_modules, module, running
from harness.results import actions, applies
from harness.sandbox import finish
from harness.waiting import wait_until
from scenarios.checks import verdict

TAKEN = """
resource "terraform_data" "first" {}
resource "aws_ssm_parameter" "it" {
  name       = "taken"
  type       = "String"
  value      = "x"
  depends_on = [terraform_data.first]
}
output "first" { value = terraform_data.first.id }
"""


def names(sandbox):
    return sorted(it["name"] for it in sandbox.state(sandbox.prod, "module/m")["resources"])


def test_each_passes_the_guard_once_and_is_in_the_history(fleet):
    def operate(*words):
        return fleet.tfleet(*words, "--json").result

    def approved(held):
        assert verdict(held) == ("awaiting_approval", "deletion_needs_approval"), held
        assert fleet.tfleet("approve", held["plan_id"]).code == 0
        fleet.client.wait_until(
            lambda: (
                fleet.status()["prod/module/m"]["result"]["status"] == "applied"
                and fleet.status()["prod/module/m"]["phase"] == "idle"
            ),
            "the apply",
        )

    def held_id():
        return fleet.state(fleet.prod, "module/m")["resources"][0]["instances"][0]["attributes"][
            "id"
        ]

    allow_modules(fleet)
    fleet.up()
    applies(fleet, module("m", ECHO))
    before = held_id()

    approved(operate("replace", "m", "terraform_data.held"))
    assert held_id() != before
    assert operate("reconcile", "prod/module/m", "--repair")["status"] == "unchanged"

    move = ["state", "mv", "m", "terraform_data.held", "terraform_data.moved"]
    assert "move terraform_data.held to terraform_data.moved" in operate(*move, "--dry-run")["diff"]
    assert names(fleet) == ["held"]
    assert (operate(*move)["status"], names(fleet)) == ("applied", ["moved"])
    assert verdict(operate(*move)) == ("failed", "not_found")

    approved(operate("state", "rm", "m", "terraform_data.moved"))
    assert names(fleet) == []
    repair = operate("reconcile", "prod/module/m", "--repair")
    assert (verdict(repair), names(fleet)) == (("awaiting_approval", "state_changed_elsewhere"), [])
    history = fleet.tfleet("history", "prod/module/m", "--json").stdout
    assert all(
        it in history for it in ("replace terraform_data.held", "state rm terraform_data.moved")
    )


def test_an_import_mends_a_first_apply_that_failed_halfway(sandbox):
    allow_modules(sandbox)
    ssm = sandbox.cloud.client("ssm", sandbox.prod.id, sandbox.prod.region)
    ssm.put_parameter(Name="taken", Type="String", Value="x")
    assert sandbox.run(module("m", TAKEN), worker={"max_attempts": 1}).result["status"] == "failed"
    assert "terraform_data.first" in sandbox.tfleet("show", "m").stdout

    imported = sandbox.tfleet("import", "m", "aws_ssm_parameter.it", "taken", "--json").result

    assert (actions(imported), names(sandbox)) == (
        {"aws_ssm_parameter.it": "import"},
        ["first", "it"],
    )
    again = sandbox.run(module("m", TAKEN))
    assert (again.code, actions(again.result)) == (0, {})


@pytest.mark.slow
def test_a_replacement_that_is_cut_short_is_not_passed_off_as_done(fleet):
    allow_modules(fleet)
    fleet.set_deletion("allow")
    armed, reached = fleet.outside / "armed", fleet.outside / "reached"
    [doomed] = fleet.up()
    applies(fleet, module("m", running(f"[ ! -e {armed} ] || (touch {reached}; sleep 600)")))
    armed.touch()

    asked = fleet.start("replace", "m", "terraform_data.script", "--json")
    wait_until(reached.exists, "the replacement")
    doomed.kill()
    fleet.worker()

    assert verdict(finish(asked).result) == ("failed", "interrupted")


@pytest.mark.slow
def test_an_import_whose_state_was_not_written_is_tried_again(fleet):
    allow_modules(fleet)
    ssm = fleet.cloud.client("ssm", fleet.prod.id, fleet.prod.region)
    ssm.put_parameter(Name="taken", Type="String", Value="x")
    [doomed] = fleet.up()
    assert fleet.client.put(module("m", TAKEN)).result()["status"] == "failed"
    write = fleet.rule("hold_then_drop", action="PutObject", key=r".*module/m\.tfstate", times=1)

    asked = fleet.start("import", "m", "aws_ssm_parameter.it", "taken", "--json")
    write.wait()
    doomed.kill()
    write.lift()
    fleet.worker()

    assert actions(finish(asked).result) == {"aws_ssm_parameter.it": "import"}
    assert names(fleet) == ["first", "it"]
