"""A module takes on the state that people and other tools have, and shares it with them."""

import json

import pytest

from harness.modules import ECHO, module, output_of, running
from harness.repository import TABLE, Repository
from harness.results import actions, applies
from harness.sandbox import finish
from harness.waiting import wait_until
from scenarios.checks import verdict

RANDOM = 'resource "random_id" "it" { byte_length = 4 }\n'
VALIDATED = """
variable "size" {
  default = 1
  validation {
    condition     = var.size > 0
    error_message = "It is too small."
  }
}
"""
APPLY, PLAN = "apply -auto-approve", "plan -detailed-exitcode"


def applied_by_hand(sandbox, code=ECHO, cli="tofu"):
    team = Repository(sandbox)
    root = team.root("net", code)
    team.run(root, f"{cli} init", f"{cli} {APPLY}")
    return team, root


def in_place(team, root, name="net", **spec):
    return module(
        name, source=str(root), state={"url": team.url("net"), "lock_table": TABLE}, **spec
    )


def test_terraform_plans_empty_after_a_change_that_opentofu_has_made(sandbox):
    team, root = applied_by_hand(sandbox, ECHO + RANDOM + VALIDATED, "terraform")
    before = team.state("net")
    assert sandbox.run(in_place(team, root)).result["status"] == "unchanged"
    assert team.state("net") == before

    changed = sandbox.run(in_place(team, root, variables={"value": "new"})).result

    assert actions(changed) == {"terraform_data.held": "update"}
    assert sandbox.stored(sandbox.prod, "module/net") is None
    # Terraform 1.5.2 refuses a state that has the result of a variable's validation.
    assert before["check_results"] != team.state("net")["check_results"] == []
    team.run(root, f'terraform {PLAN} -var=value="new"')

    forgotten = sandbox.tfleet(
        "delete", "module", "net", "--account", "prod", "--local", "--forget", "--approve"
    )
    assert forgotten.code == 0, forgotten
    assert len(team.state("net")["resources"]) == 2


def test_a_state_is_used_only_if_it_is_named_allowed_there_and_no_other_stack_s(sandbox):
    team, root = applied_by_hand(sandbox)

    def refusal(name="net", **spec):
        result = sandbox.run(module(name, source=str(root), **spec)).result
        return result["reason"], result["message"]

    reason, message = refusal()
    assert (reason, "state.url" in message, "state.copy_from" in message) == (
        "already_exists",
        True,
        True,
    )
    assert refusal(state={"url": team.url("absent")})[0] == "not_found"
    assert refusal(state={"url": "s3://elsewhere/net.tfstate"})[0] == "path_not_allowed"
    own = sandbox.config["state"]["url"]
    sandbox.configure(accounts={"prod": {"allowed_states": [own, team.url("net")]}})
    assert "tfleet's own" in refusal(state={"url": f"{own}/{sandbox.dev.id}/iam.tfstate"})[1]

    assert sandbox.run(in_place(team, root)).code == 0
    for field in ("url", "copy_from"):
        assert "belongs to prod/module/net" in refusal("other", state={field: team.url("net")})[1]
    assert refusal()[0] == "conflict"
    assert (
        sandbox.run(module("anew", source=str(root), state={"new": True})).result["status"]
        == "applied"
    )


@pytest.mark.parametrize("is_used_in_place_first", [False, True])
def test_a_state_is_copied_once_and_the_original_is_left(sandbox, is_used_in_place_first):
    team, root = applied_by_hand(sandbox)
    before = team.state("net")
    if is_used_in_place_first:
        assert sandbox.run(in_place(team, root)).code == 0

    def copied(value):
        state = {"copy_from": team.url("net")}
        return sandbox.run(
            module("net", source=str(root), state=state, variables={"value": value})
        ).result

    assert (actions(copied("default")), sandbox.state(sandbox.prod, "module/net")) == ({}, before)
    assert actions(copied("new")) == {"terraform_data.held": "update"}
    assert copied("new")["status"] == "unchanged"
    assert team.state("net") == before
    assert len(team.s3.list_objects_v2(Bucket=team.bucket)["Contents"]) == 1


def test_people_and_tfleet_exclude_each_other(fleet):
    team, root = applied_by_hand(fleet)
    fleet.configure(worker={"lock_poll": "200ms"})
    fleet.up()
    path, lock = f"{team.bucket}/net.tfstate", json.dumps({"ID": "1", "Who": "ann@laptop"})
    started, go = fleet.outside / "started", fleet.outside / "go"
    (root / "wait.tf").write_text(
        running(f"touch {started}; until [ -e {go} ]; do sleep 0.1; done")
    )

    def waits_for(place):
        wait_until(
            lambda: place in (fleet.status().get("prod/module/net", {}).get("note") or ""), place
        )

    team.table.put_item(TableName=TABLE, Item={"LockID": {"S": path}, "Info": {"S": lock}})
    sent = fleet.client.put(in_place(team, root))
    waits_for("the table locks")
    team.s3.put_object(Bucket=team.bucket, Key="net.tfstate.tflock", Body=lock)
    team.table.delete_item(TableName=TABLE, Key={"LockID": {"S": path}})
    waits_for(f"{path}.tflock")
    team.s3.delete_object(Bucket=team.bucket, Key="net.tfstate.tflock")

    wait_until(started.exists, "the apply")
    refused = finish(team.start(root, "tofu plan"))
    assert "tfleet worker" in refused.stderr, refused
    go.touch()
    assert sent.result(final=True)["status"] == "applied"
    team.run(root, f"tofu {PLAN}")


def test_kept_files_undo_no_other_tool_s_apply_without_approval(fleet):
    team, root = applied_by_hand(fleet)
    fleet.set_deletion("allow")
    fleet.up()
    assert fleet.client.put(in_place(team, root)).result()["status"] == "unchanged"
    (root / "main.tf").write_text(ECHO.replace('"default"', '"newer"'))
    team.run(root, f"tofu {APPLY}")

    refresh = fleet.tfleet("refresh", "net", "--json").result
    assert verdict(refresh) == ("failed", "state_changed_elsewhere")
    assert team.state("net")["outputs"]["value"]["value"] == "newer"
    repair = fleet.tfleet("reconcile", "prod/module/net", "--repair", "--json").result
    assert verdict(repair) == ("awaiting_approval", "state_changed_elsewhere")

    assert fleet.client.put(in_place(team, root)).result()["status"] == "unchanged"
    applies(fleet, in_place(team, root, variables={"value": "newest"}))


def test_another_tool_s_apply_is_noticed_after_one_of_tfleet_s_has_crashed(fleet):
    team, root = applied_by_hand(fleet)
    crashing = fleet.wrap_terraform('[ "$1" != apply ] || kill -9 $$')
    fleet.configure(terraform={"binary": crashing}, worker={"max_attempts": 1})
    fleet.up()
    crashed = fleet.client.put(in_place(team, root, variables={"value": "ours"})).result()
    assert verdict(crashed) == ("failed", "terraform_crashed")
    team.run(root, f'tofu {APPLY} -var=value="theirs"')

    retry = fleet.tfleet("retry", "net", "--json").result

    assert verdict(retry) == ("awaiting_approval", "state_changed_elsewhere")


@pytest.mark.slow
@pytest.mark.parametrize("is_unlocked", [False, True])
def test_only_its_lock_vouches_for_the_state_of_a_run_that_has_died(fleet, is_unlocked):
    team, root = applied_by_hand(fleet, ECHO + 'resource "terraform_data" "t" { input = uuid() }')
    armed, reached = fleet.outside / "armed", fleet.outside / "reached"
    stall = f'if [ "$1" = apply ] && [ -e {armed} ]; then touch {reached}; sleep 600; fi'
    fleet.configure(terraform={"binary": fleet.wrap_terraform(stall)}, worker={"lease": "4s"})
    fleet.set_deletion("allow")
    [doomed] = fleet.up()
    applies(fleet, in_place(team, root))
    armed.touch()
    repair = fleet.start("reconcile", "prod/module/net", "--repair", "--json")
    wait_until(reached.exists, "the apply")
    doomed.kill()
    armed.unlink()
    if is_unlocked:
        lock = json.load(team.s3.get_object(Bucket=team.bucket, Key="net.tfstate.tflock")["Body"])
        team.run(root, f"tofu force-unlock -force {lock['ID']}", f'tofu {APPLY} -var=value="fix"')

    fleet.worker()

    status = finish(repair).result["status"]
    assert status == ("awaiting_approval" if is_unlocked else "applied")


def test_a_module_reads_a_state_that_another_uses_in_place(sandbox):
    team, root = applied_by_hand(sandbox)
    assert sandbox.run(in_place(team, root, variables={"value": "new"})).code == 0
    code = f"""
        data "terraform_remote_state" "net" {{
          backend = "s3"
          config  = {{
            {team.settings("net.tfstate")}
          }}
        }}
        output "value" {{ value = data.terraform_remote_state.net.outputs.value }}
    """

    assert sandbox.run(module("reader", code)).result["outputs"] == {"value": "new"}


def test_a_forgotten_module_s_state_is_not_passed_off_as_a_copy_of_another(sandbox):
    team, root = applied_by_hand(sandbox)
    assert sandbox.run(module("net", ECHO)).code == 0
    forget = ["delete", "module", "net", "--account", "prod", "--local", "--forget", "--approve"]
    assert sandbox.tfleet(*forget).code == 0

    copied = sandbox.run(module("net", source=str(root), state={"copy_from": team.url("net")}))

    assert verdict(copied.result) == ("failed", "conflict")


def test_a_copied_state_stays_its_stack_s_and_gives_no_other_its_outputs(sandbox):
    team, root = applied_by_hand(sandbox)
    assert (
        sandbox.run(module("net", source=str(root), state={"copy_from": team.url("net")})).code == 0
    )
    assert sandbox.run(module("net", source=str(root))).code == 0
    reader = module("reader", ECHO, variables_from={"value": output_of("other")})

    other, reading = sandbox.run(in_place(team, root, "other"), reader, flags=["--dry-run"]).lines

    assert "belongs to prod/module/net" in other["message"]
    assert not reading["resources"], reading
