"""Whatever a module's plan does to the cloud or to the state passes the guard."""

import json
import sys

from harness.modules import ECHO, allow_modules, module, output_of, write_files
from harness.results import actions, applies
from harness.services import BUCKET
from harness.specs import with_spec
from scenarios.checks import verdict

STACK = "module/app"
HELD_FOR_STATE = ("awaiting_approval", "state_changed_elsewhere")
EACH = 'resource "terraform_data" "each" { for_each = toset(["a", "b"]) }'
REFUSE_ALL = [sys.executable, "-c", "raise SystemExit(1)"]


def instances(sandbox):
    resources = sandbox.state(sandbox.prod, STACK)["resources"]
    return [it.get("index_key", each["name"]) for each in resources for it in each["instances"]]


def test_an_approval_covers_a_variable_whose_effect_the_plan_cannot_show(fleet):
    code = """
    variable "policy" {}
    resource "terraform_data" "first" {}
    resource "terraform_data" "grant" { input = "${terraform_data.first.id}:${var.policy}" }
    """
    allow_modules(fleet)
    fleet.configure(accounts={"prod": {"approval": "changes"}})
    fleet.up()
    seen = fleet.client.put(module("app", code, variables={"policy": "iam:GetUser"})).result()

    assert fleet.tfleet("pause", "prod").code == 0
    assert fleet.tfleet("approve", seen["plan_id"]).code == 0
    unseen = fleet.client.put(module("app", code, variables={"policy": "*"}))
    unseen.accepted()
    assert fleet.tfleet("resume", "prod").code == 0

    [held] = fleet.client.wait_until(
        lambda: [it for it in unseen.received("result") if it["status"] != "waiting"], "its plan"
    )
    assert (held["status"], held["plan_id"] != seen["plan_id"]) == ("awaiting_approval", True)
    assert fleet.stored(fleet.prod, STACK) is None


def test_a_forget_and_a_removed_block_are_judged_like_deletions(sandbox):
    allow_modules(sandbox)
    app = module("app", EACH)
    removed = module(
        "app", "removed {\n from = terraform_data.each\n lifecycle { destroy = false }\n}"
    )
    forget = ["delete", "module", "app", "--account", "prod", "--forget", "--local", "--json"]

    def reasons(*flags):
        protected = removed | {"protect": app.get("protect", False)}
        outcomes = sandbox.run(protected, flags=flags), sandbox.tfleet(*forget, *flags)
        return {outcome.result["reason"] for outcome in outcomes}

    assert sandbox.run(app).code == 0
    assert reasons() == {"deletion_needs_approval"}
    sandbox.set_deletion("deny")
    assert reasons("--approve") == {"deletion_denied"}
    sandbox.set_deletion("allow")
    app |= {"protect": True}
    assert sandbox.run(app).code == 0
    assert reasons("--approve") == {"protected"}
    assert instances(sandbox) == ["a", "b"]

    forgotten = sandbox.run(removed).result
    assert set(actions(forgotten).values()) == {"forget"}
    assert instances(sandbox) == []


def test_a_new_output_or_a_move_alone_is_a_change_for_approvals_and_the_policy(sandbox):
    allow_modules(sandbox)
    assert sandbox.run(module("app", ECHO)).code == 0
    output = module("app", ECHO + 'output "more" { value = 1 }')
    move = "moved {\n from = terraform_data.held\n to = terraform_data.kept\n}"
    moved = module("app", ECHO.replace('"held"', '"kept"') + move)

    for version, change in (output, "output.more"), (moved, "terraform_data.kept"):
        held = sandbox.run(version, accounts={"prod": {"approval": "changes"}}).result
        assert verdict(held) == ("awaiting_approval", "change_needs_approval")
        assert [(it["address"], it["held"]) for it in held["state_changes"]] == [(change, True)]
        refused = sandbox.run(version, policy={"command": REFUSE_ALL}).result
        assert refused["reason"] == "policy_denied"
    assert (instances(sandbox), [*sandbox.state(sandbox.prod, STACK)["outputs"]]) == (
        ["held"],
        ["value"],
    )


def test_an_instance_that_someone_added_to_the_state_is_not_destroyed_even_after_a_loss_of_redis(
    fleet,
):
    allow_modules(fleet)
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, module("app", EACH))
    state = fleet.state(fleet.prod, STACK)
    [each] = state["resources"]
    each["instances"].append(each["instances"][0] | {"index_key": "c"})
    fleet.s3.put_object(Bucket=BUCKET, Key=fleet.key(fleet.prod, STACK), Body=json.dumps(state))

    def repair():
        return fleet.client.command("stack.reconcile", scope=f"prod/{STACK}", repair=True)

    sent = fleet.client.put(module("app", EACH))
    assert verdict(sent.result()) == HELD_FOR_STATE
    assert fleet.tfleet("reject", sent.result()["plan_id"]).code == 0
    assert sent.result(final=True)["reason"] == "plan_rejected"
    assert repair().result()["status"] == "cancelled"
    fleet.redis.client.flushall()
    assert fleet.tfleet("rebuild").code == 0
    assert repair().result()["status"] == "cancelled"
    assert instances(fleet) == ["a", "b", "c"]


def test_a_module_whose_state_is_missing_is_neither_made_again_nor_called_deleted(fleet):
    allow_modules(fleet)
    fleet.set_deletion("allow")
    fleet.up()
    applies(fleet, module("app", EACH))
    state, key = fleet.state(fleet.prod, STACK), fleet.key(fleet.prod, STACK)
    fleet.s3.delete_object(Bucket=BUCKET, Key=key)

    refresh = fleet.client.command("module.refresh", scope=f"prod/{STACK}").result()
    assert verdict(refresh) == ("failed", "state_changed_elsewhere")
    repair = fleet.client.command("stack.reconcile", scope=f"prod/{STACK}", repair=True).result()
    deletion = fleet.client.delete("module", "app", "prod").result()

    for held in repair, deletion:
        assert verdict(held) == HELD_FOR_STATE
        assert "tfleet state restore" in held["message"]
        assert 'terraform_data.each["b"]' in held["message"]
    assert fleet.stored(fleet.prod, STACK) is None

    fleet.s3.put_object(Bucket=BUCKET, Key=key, Body=json.dumps(state))
    assert fleet.client.put(module("app", EACH)).result()["status"] == "unchanged"


def test_a_variable_s_name_and_value_do_not_decide_what_kind_of_failure_it_is(fleet):
    code = """
    variable "throttling_limit" {
      validation {
        condition     = var.throttling_limit == "1"
        error_message = "Throttling: Rate exceeded, or it already exists."
      }
    }
    """
    allow_modules(fleet)
    fleet.up()

    result = fleet.client.put(module("app", code, variables={"throttling_limit": "2"})).result()

    assert (result["reason"], result["attempts"]) == ("terraform_failed", 1)


def test_what_a_resource_publishes_or_runs_after_an_apply_is_a_change_too(sandbox):
    allow_modules(sandbox)
    sandbox.configure(modules={"steps": {"note": {"command": ["touch", "noted"]}}})
    code = 'output "blue" { value = "b" }\noutput "green" { value = "g" }'
    blue, green = (module("app", code, outputs={"url": {"from": it}}) for it in ("blue", "green"))
    assert sandbox.run(blue).code == 0

    for version in green, with_spec(blue, after_apply=["note"]):
        held = sandbox.run(version, accounts={"prod": {"approval": "changes"}}).result
        assert (held["reason"], held["outputs"]) == ("change_needs_approval", {"url": "b"})
    assert not (sandbox.folder / "noted").exists()
    applied = sandbox.run(green).result
    assert (applied["message"], applied["outputs"]) == ("update the output url", {"url": "g"})


def test_an_upgrade_with_an_empty_plan_is_reviewed_at_its_first_change(sandbox):
    sources, code = allow_modules(sandbox), 'variable "n" { default = 0 }\n'
    old = write_files(sources / "v1", {"main.tf": code})
    more = 'resource "terraform_data" "new" { count = var.n }'
    new = write_files(sources / "v2", {"main.tf": code + more})
    assert [sandbox.run(module("app", source=it)).code for it in (old, new)] == [0, 0]

    def with_count(n, *flags):
        return sandbox.run(module("app", source=new, variables={"n": n}), flags=flags).result

    assert with_count(1)["reason"] == "upgrade_needs_approval"
    assert (with_count(1, "--approve")["status"], with_count(2)["status"]) == ("applied",) * 2


def test_run_does_not_pretend_to_retry_a_file_that_it_has_not_kept(sandbox):
    allow_modules(sandbox)
    assert sandbox.run(module("app", ECHO)).code == 0
    assert sandbox.run(module("app", "resource {")).code == 1

    retried = sandbox.tfleet("retry", "app", "--json")

    assert (retried.code, "`tfleet run` again" in retried.result["message"]) == (1, True)


def test_a_failed_version_lifts_no_protection_and_a_rejected_one_stops_no_repair(fleet):
    outside = fleet.outside / "trigger"
    outside.write_text("one")
    code = f'resource "terraform_data" "a" {{ triggers_replace = file("{outside}") }}'
    allow_modules(fleet)
    fleet.up()
    fleet.client.put(module("app", code), module("kept", ECHO) | {"protect": True}).results()
    assert fleet.client.put(module("kept", "resource {")).result()["status"] == "failed"
    assert fleet.client.delete("module", "kept", "prod").result()["reason"] == "protected"

    newer = fleet.client.put(module("app", EACH))
    fleet.client.ask("plan.reject", plan_id=newer.result()["plan_id"])
    assert newer.result(final=True)["reason"] == "plan_rejected"
    outside.write_text("two")
    repair = fleet.client.command("stack.reconcile", scope=f"prod/{STACK}", repair=True)
    fleet.client.ask("plan.approve", plan_id=repair.result()["plan_id"])

    assert actions(repair.result(final=True)) == {"terraform_data.a": "replace"}


def test_neither_a_refresh_nor_a_repair_takes_the_outputs_of_a_dependency_that_failed(fleet):
    failing = 'resource "terraform_data" "x" {\n provisioner "local-exec" { command = "false" }\n}'
    allow_modules(fleet)
    fleet.up()
    app = module("app", ECHO, variables_from={"value": output_of("base")})
    fleet.client.put(module("base", ECHO, variables={"value": "old"}), app).results()
    broken = module("base", ECHO + failing, variables={"value": "new"})
    assert fleet.client.put(broken).result()["status"] == "failed"

    refresh = fleet.client.command("module.refresh", scope=f"prod/{STACK}").result()
    repair = fleet.client.command("stack.reconcile", scope=f"prod/{STACK}", repair=True).result()

    assert (refresh["reason"], repair["reason"]) == ("conflict", "missing_dependency")
    assert fleet.state(fleet.prod, STACK)["outputs"]["value"]["value"] == "old"
