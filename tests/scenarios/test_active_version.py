"""While a module's newer version is held, waiting or rejected, the applied one stays active."""

import pytest

from harness.modules import ECHO, allow_modules, commit, module, output_of, write_files
from harness.results import actions, applies
from harness.waiting import wait_until

EXTRA = 'resource "terraform_data" "extra" {}'
TAKING = {"variables_from": {"value": output_of("base")}}


def versions(fleet, *codes):
    sources = allow_modules(fleet)
    return [write_files(sources / f"v{i}", {"main.tf": code}) for i, code in enumerate(codes)]


def reject(fleet, sent):
    assert fleet.tfleet("reject", sent.result()["plan_id"]).code == 0
    assert sent.result(final=True)["reason"] == "plan_rejected"


def shown(fleet, name, **fields):
    def look():
        result = fleet.status().get(f"prod/module/{name}", {}).get("result")
        return result if result and fields.items() <= result.items() else None

    return wait_until(look, f"{name} with {fields}")


def test_a_refresh_or_a_retry_leaves_what_is_held_or_waiting_as_it_is(fleet):
    old, new = versions(fleet, ECHO, ECHO + EXTRA)
    fleet.up()
    applies(fleet, module("app", source=old))

    upgrade = fleet.client.put(module("app", source=new))
    plan = upgrade.result()["plan_id"]
    for command in ("refresh", "retry"):
        assert fleet.tfleet(command, "app", "--json").result["status"] == "unchanged"
    assert fleet.status()["prod/module/app"]["result"]["plan_id"] == plan
    assert fleet.tfleet("approve", plan).code == 0
    assert actions(upgrade.result(final=True)) == {"terraform_data.extra": "create"}

    waiting = fleet.client.put(module("app", source=new, **TAKING))
    assert waiting.result()["status"] == "waiting"
    assert fleet.tfleet("refresh", "app", "--json").result["status"] == "unchanged"
    assert fleet.status()["prod/module/app"]["result"]["status"] == "waiting"
    applies(fleet, module("base", ECHO, variables={"value": "given"}))
    assert waiting.result(final=True)["outputs"] == {"value": "given"}


def test_the_applied_version_follows_its_inputs_under_its_own_controls(fleet):
    fragile = (
        'variable "value" {}\nresource "terraform_data" "db" { triggers_replace = var.value }\n'
    )
    old, new, old_db, new_db = versions(
        fleet, ECHO, ECHO.replace("input = var.value", 'input = "new"'), fragile, fragile + EXTRA
    )
    fleet.up()
    applies(fleet, module("base", ECHO))
    applies(fleet, module("free", source=old, **TAKING))
    applies(fleet, module("db", source=old_db, **TAKING) | {"protect": True})
    careful = fleet.client.put(module("careful", source=old, **TAKING) | {"approval": "changes"})
    assert fleet.tfleet("approve", careful.result()["plan_id"]).code == 0
    careful.result(final=True)
    for name, source in (("free", new), ("db", new_db), ("careful", new)):
        reject(fleet, fleet.client.put(module(name, source=source, **TAKING)))

    applies(fleet, module("base", ECHO, variables={"value": "second"}))

    shown(fleet, "free", status="applied", outputs={"value": "second"})
    shown(fleet, "db", status="blocked", reason="protected")
    held = shown(fleet, "careful", reason="change_needs_approval")
    assert fleet.tfleet("approve", held["plan_id"]).code == 0
    shown(fleet, "careful", status="applied", outputs={"value": "second"})


def test_a_cycle_through_a_version_that_is_still_applied_is_refused(fleet):
    growing = 'variable "value" { default = "" }\noutput "value" { value = "${var.value}x" }\n'
    allow_modules(fleet)
    fleet.up()
    applies(fleet, module("base", growing))
    applies(fleet, module("app", growing + EXTRA, **TAKING))
    reject(fleet, fleet.client.put(module("app", growing)))

    turned = module("base", growing, variables_from={"value": output_of("app")})
    refused = fleet.client.put(turned).result()

    assert (refused["status"], refused["reason"]) == ("failed", "conflict")
    assert "form a cycle" in refused["message"]


def test_a_changed_child_module_is_an_upgrade_that_can_be_rolled_back(sandbox):
    library = allow_modules(sandbox) / "library"
    commit(library, {"main.tf": ECHO}, "first")
    app = module("app", f'module "it" {{ source = "git::file://{library}?ref=main" }}')
    assert sandbox.run(app).code == 0
    sandbox.assert_converged(app)
    commit(library, {"main.tf": ECHO + EXTRA}, "second")

    assert sandbox.run(app).result["reason"] == "upgrade_needs_approval"
    assert sandbox.run(app, flags=["--approve"]).code == 0
    back = sandbox.tfleet("rollback", "app", "--approve", "--json").result
    assert actions(back) == {"module.it.terraform_data.extra": "delete"}


def test_dependants_wait_for_steps_and_a_cancelled_step_for_a_retry(fleet):
    allow_modules(fleet)
    step = {"command": ["sh", "-c", "echo ran >> notes; until [ -e go ]; do sleep 0.1; done"]}
    fleet.configure(modules={"steps": {"slow": step}})
    notes, app = fleet.folder / "notes", module("app", ECHO, after_apply=["slow"])
    fleet.up()
    sent = fleet.client.put(app)
    wait_until(notes.exists, "the step")
    dependant = fleet.client.put(module("next", ECHO, depends_on=["app"]))
    shown(fleet, "next", status="waiting")

    assert fleet.tfleet("cancel", "prod/module/app").code == 0
    assert (sent.result()["status"], dependant.result()["status"]) == ("cancelled", "waiting")
    (fleet.folder / "go").touch()
    assert fleet.client.put(app, dryrun=True).result()["status"] == "planned"
    assert notes.read_text() == "ran\n"

    assert fleet.tfleet("retry", "app", "--json").result["message"] == "steps done: slow"
    assert dependant.result(final=True)["status"] == "applied"


def test_a_freeze_holds_steps_even_if_the_plan_is_empty(fleet):
    allow_modules(fleet)
    fleet.configure(modules={"steps": {"note": {"command": ["touch", "noted"]}}})
    assert fleet.run(module("app", ECHO)).code == 0
    fleet.configure(freezes=[{"name": "sale", "from": "2020-01-01", "until": "2100-01-01"}])
    fleet.up()

    sent = fleet.client.put(module("app", ECHO, after_apply=["note"]))

    assert (sent.result()["reason"], (fleet.folder / "noted").exists()) == ("frozen", False)
    assert fleet.tfleet("override", "prod/module/app", "--reason", "agreed").code == 0
    assert sent.result(final=True)["message"] == "steps done: note"


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_a_stopped_step_is_not_run_again_when_a_dependency_changes(fleet, ending):
    allow_modules(fleet)
    end = "false" if ending == "failed" else "sleep 600"
    step = {"command": ["sh", "-c", f"echo ran >> notes; [ -e go ] || {end}"]}
    fleet.configure(modules={"steps": {"it": step}})
    notes = fleet.folder / "notes"
    fleet.up()
    applies(fleet, module("base", ECHO))
    sent = fleet.client.put(module("app", ECHO, after_apply=["it"], depends_on=["base"]))
    wait_until(notes.exists, "the step")
    if ending == "cancelled":
        assert fleet.tfleet("cancel", "prod/module/app").code == 0
    assert sent.result()["status"] == ending
    (fleet.folder / "go").touch()

    runs = len(fleet.logs("run finished", stack="module/app"))
    applies(fleet, module("base", ECHO, variables={"value": "new"}))
    wait_until(lambda: len(fleet.logs("run finished", stack="module/app")) > runs, "the news")

    assert notes.read_text() == "ran\n"
    assert fleet.status()["prod/module/app"]["result"]["status"] == ending
    assert fleet.tfleet("retry", "app", "--json").result["message"] == "steps done: it"
