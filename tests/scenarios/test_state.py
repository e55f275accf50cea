"""State is ordinary terraform state, which passes between `run` and a fleet."""

import json

from harness.resources import user
from scenarios.checks import changes, verdict


def test_state_in_s3_lies_under_the_account_with_its_manifest_and_no_lock(sandbox):
    sandbox.run(user("ann"))

    [resource] = sandbox.state(sandbox.prod, "iam")["resources"]
    assert (resource["type"], resource["name"]) == ("aws_iam_user", "ann")
    assert sandbox.stored(sandbox.prod, "iam", ".manifest.json")
    assert sandbox.stored(sandbox.prod, "iam", ".tfstate.tflock") is None


def test_every_write_of_state_is_conditional_and_names_its_run(sandbox):
    runs = {sandbox.run(user(name)).result["run_id"] for name in ("ann", "bob")}

    writes = sandbox.calls(action="PutObject", key=r".*\.tfstate")

    assert {write.run for write in writes} == runs
    assert all(write.conditional for write in writes)


def test_state_can_live_in_a_folder(sandbox):
    sandbox.configure(state={"url": f"file://{sandbox.folder}/state"})

    assert [sandbox.run(user(name)).code for name in ("ann", "bob")] == [0, 0]

    folder = sandbox.folder / "state" / sandbox.prod.id
    assert len(json.loads((folder / "iam.tfstate").read_text())["resources"]) == 2
    assert (folder / "iam.manifest.json").exists()
    assert sandbox.calls(service="s3") == []
    sandbox.assert_converged(user("ann"), user("bob"))


def test_a_fleet_takes_over_the_stacks_of_run_as_they_are(fleet):
    fleet.set_deletion("allow")
    fleet.run(user("ann"))
    lineage = fleet.state(fleet.prod, "iam")["lineage"]
    fleet.up()

    assert changes(fleet.client.put(user("bob")).result()) == {"create": 1}

    assert fleet.prod.users() == {"ann", "bob"}
    assert fleet.state(fleet.prod, "iam")["lineage"] == lineage
    fleet.assert_converged(user("ann"), user("bob"))


def test_run_may_only_plan_a_stack_that_a_fleet_owns(fleet):
    fleet.up()
    fleet.client.put(user("ann")).result()

    blocked = fleet.run(user("bob"))
    planned = fleet.run(user("bob"), flags=["--dry-run"])

    assert (blocked.code, verdict(blocked.result)) == (3, ("blocked", "owned_by_fleet"))
    assert (planned.code, changes(planned.result)) == (0, {"create": 1})
    assert fleet.prod.users() == {"ann"}
