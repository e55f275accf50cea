"""What modules from the wild do, each as a small one of our own."""

import json

import pytest

from harness.modules import ECHO, allow_modules, commit, module, output_of, write_files
from harness.results import actions, applies
from scenarios.checks import verdict

ANYONE = {"Statement": [{"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}]}
PARAMETER = """
resource "aws_ssm_parameter" "it" {
  name  = "it"
  type  = "String"
  value = "declared"
}
"""
BUILT = """
variable "release" {}
resource "terraform_data" "build" {
  triggers_replace = [plantimestamp(), var.release]
  input            = abspath(path.module)
}
"""
EPHEMERAL = """
variable "names" { type = set(string) }
variable "word" { ephemeral = true }
resource "aws_ssm_parameter" "it" {
  name             = "it"
  type             = "String"
  value_wo         = var.word
  value_wo_version = 1
}
"""
PACKAGED = """
variable "release" {}
locals { archive = "${path.module}/../builds/${var.release}.zip" }
resource "terraform_data" "build" {
  triggers_replace = local.archive
  provisioner "local-exec" { command = "mkdir -p ../builds; date +%N > ${local.archive}" }
}
resource "terraform_data" "built" {
  input      = local.archive
  depends_on = [terraform_data.build]
}
resource "terraform_data" "function" { input = try(filesha256(terraform_data.built.output), "") }
output "hash" { value = terraform_data.function.output }
output "builds" { value = length(fileset("${path.module}/../builds", "*")) }
"""
WHO = """
data "aws_caller_identity" "me" {}
data "aws_iam_session_context" "me" { arn = data.aws_caller_identity.me.arn }
resource "terraform_data" "admin" { triggers_replace = data.aws_iam_session_context.me.issuer_arn }
resource "terraform_data" "build" {
  input = plantimestamp()
  lifecycle { ignore_changes = [input] }
}
"""
WHO_AND_UNKNOWN = """
data "aws_caller_identity" "me" {}
resource "terraform_data" "bucket" {}
resource "terraform_data" "policy" {
  input = "${data.aws_caller_identity.me.arn} ${terraform_data.bucket.id}"
}
output "policy" { value = terraform_data.policy.output }
"""
TEST_WITH_HELPER = """
provider "absent" {}
run "setup" {
  module { source = "./tests/setup" }
}
"""
BUCKET = """
variable "name" {}
resource "aws_s3_bucket" "it" {
  bucket = var.name
  tags   = { own = "tag" }
}
"""


@pytest.mark.slow
def test_an_approval_applies_the_plan_that_was_shown_unless_an_object_has_drifted(fleet):
    allow_modules(fleet)
    fleet.up()
    applies(fleet, module("m", BUILT + PARAMETER, variables={"release": 1}))
    sent = fleet.client.put(module("m", BUILT + PARAMETER, variables={"release": 2}))
    first = sent.result()
    ssm = fleet.cloud.client("ssm", fleet.prod.id, fleet.prod.region)
    ssm.put_parameter(Name="it", Type="String", Value="by hand", Overwrite=True)

    fleet.tfleet("approve", first["plan_id"])
    second = sent.nth_result(2)
    assert verdict(second) == ("awaiting_approval", "deletion_needs_approval")
    fleet.tfleet("approve", second["plan_id"])

    assert sent.result(final=True)["status"] == "applied"
    [build] = (
        it for it in fleet.state(fleet.prod, "module/m")["resources"] if it["name"] == "build"
    )
    assert build["instances"][0]["attributes"]["triggers_replace"]["value"][0] in second["diff"]
    assert not any("held-plan" in key for key in fleet.stored_keys())


@pytest.mark.slow
def test_a_plan_that_has_the_identity_of_the_plan_role_is_made_again_and_held_again(fleet):
    allow_modules(fleet)
    iam, reader = fleet.cloud.client("iam", fleet.prod.id), f"{fleet.prod.role}-read"
    for name in ("tfleet", "tfleet-read"):
        iam.create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(ANYONE))
    fleet.configure(accounts={"prod": {"plan_role": reader, "approval": "changes"}})
    fleet.up()

    sent = fleet.client.put(module("m", WHO))
    first = sent.result()
    assert "made with plan_role" in first["diff"], first
    assert {it.role for it in fleet.calls(fleet.prod, action="GetRole")} == {"tfleet-read"}
    fleet.client.ask("plan.approve", plan_id=first["plan_id"])
    second = sent.nth_result(2)
    assert (second["status"], reader in second["diff"]) == ("awaiting_approval", False), second
    fleet.client.ask("plan.approve", plan_id=second["plan_id"])

    assert sent.result(final=True)["status"] == "applied"
    [admin] = (
        it for it in fleet.state(fleet.prod, "module/m")["resources"] if it["name"] == "admin"
    )
    assert admin["instances"][0]["attributes"]["triggers_replace"]["value"] == fleet.prod.role
    assert fleet.client.command("stack.reconcile", scope="prod").result()["status"] == "unchanged"
    asked = fleet.tfleet("replace", "m", "terraform_data.admin", "--dry-run", "--json").result
    assert actions(asked) == {"terraform_data.admin": "replace"}


def test_the_plan_role_is_not_applied_into_a_value_that_the_plan_does_not_know(sandbox):
    allow_modules(sandbox)
    sandbox.configure(accounts={"prod": {"plan_role": f"{sandbox.prod.role}-read"}})

    result = sandbox.run(module("m", WHO_AND_UNKNOWN)).result

    assert ":assumed-role/tfleet/" in result["outputs"]["policy"], result


@pytest.mark.parametrize("binary", ["tofu", "terraform"])
def test_a_module_s_tests_do_not_decide_whether_it_runs(sandbox, binary):
    tests = dict.fromkeys(["a.tftest.hcl", "tests/b.tftest.hcl"], TEST_WITH_HELPER)
    files = tests | {"main.tf": ECHO, "tests/setup/main.tf": 'resource "absent_thing" "it" {}'}
    declared = module("m", source=write_files(allow_modules(sandbox) / "m", files))
    sandbox.configure(terraform={"binary": binary})

    assert sandbox.run(declared).result["status"] == "applied"

    sandbox.assert_converged(declared)


@pytest.mark.parametrize("binary", ["tofu", "terraform"])
def test_an_ephemeral_variable_reaches_the_apply_and_no_page(fleet, binary):
    allow_modules(fleet)
    fleet.configure(terraform={"binary": binary})
    fleet.up()
    variables = {"value": ["a", 1], "word": "hunter2", "names": ["b", "a", "b"]}

    applies(fleet, module("m", ECHO + EPHEMERAL, variables=variables))

    ssm = fleet.cloud.client("ssm", fleet.prod.id, fleet.prod.region)
    assert ssm.get_parameter(Name="it")["Parameter"]["Value"] == "hunter2"
    shown = fleet.tfleet("get", "module", "m", "--account", "prod", "--json")
    assert (shown.code, "hunter2" in shown.stdout) == (0, False), shown


def test_an_approval_outlasts_a_change_that_no_configuration_can_make(fleet):
    allow_modules(fleet)
    fleet.up()
    applies(fleet, module("m", PARAMETER))
    sent = fleet.client.delete("module", "m", "prod")
    held = sent.result()
    # This moves the parameter's `version` on, as time does a database's `latest_restorable_time`.
    ssm = fleet.cloud.client("ssm", fleet.prod.id, fleet.prod.region)
    ssm.put_parameter(Name="it", Type="String", Value="declared", Overwrite=True)

    fleet.client.ask("plan.approve", plan_id=held["plan_id"])

    assert sent.nth_result(2)["status"] == "applied"


def test_a_rejected_plan_is_not_kept(fleet):
    allow_modules(fleet)
    fleet.configure(accounts={"prod": {"approval": "changes"}})
    fleet.up()
    sent = fleet.client.put(module("m", ECHO))
    plan = sent.result()["plan_id"]
    assert any("held-plan" in key for key in fleet.stored_keys())

    fleet.client.ask("plan.reject", plan_id=plan)

    assert sent.result(final=True)["reason"] == "plan_rejected"
    assert not any("held-plan" in key for key in fleet.stored_keys())


def test_what_an_apply_has_built_is_there_in_later_runs_until_it_is_replaced(sandbox):
    source = write_files(allow_modules(sandbox) / "app", {"main.tf": PACKAGED})

    def outputs(release):
        run = sandbox.run(
            module("m", source=source, variables={"release": release}), flags=["--approve"]
        )
        return run.result["outputs"]

    runs = [outputs(it) for it in (1, 1, 2, 2)]

    assert [it["builds"] for it in runs] == [0, 1, 1, 1]
    first, first_again, second, second_again = (it["hash"] for it in runs)
    assert "" != first == first_again != second == second_again != ""
    assert len([key for key in sandbox.stored_keys() if ".packages/" in key]) == 2


@pytest.mark.parametrize("binary", ["tofu", "terraform"])
def test_variables_win_and_the_path_and_the_workspace_are_the_same_in_each_run(sandbox, binary):
    code = 'variable "a" {}\nvariable "b" {}\nvariable "c" {}\n'
    code += 'output "all" { value = [var.a, var.b, var.c, terraform.workspace] }\n'
    code += 'resource "terraform_data" "here" { input = path.cwd }\n'
    files = {"main.tf": code, "terraform.tfvars": 'a = "file"', "x.tfvars": 'b = "file"'}
    source = write_files(allow_modules(sandbox) / "m", files)
    sandbox.configure(terraform={"binary": binary})
    given = dict.fromkeys("abc", "given")
    declared = module(
        "m",
        source=source,
        variables=given,
        variable_files=["x.tfvars"],
        environment={"TF_VAR_c": "env"},
        workspace="blue",
    )

    assert sandbox.run(declared).result["outputs"] == {"all": ["given", "given", "given", "blue"]}
    sandbox.assert_converged(declared)


def test_a_commit_to_other_files_is_no_upgrade_and_keeps_the_way_back(sandbox):
    repository = allow_modules(sandbox) / "all"
    commit(repository, {"app/main.tf": ECHO}, "good")
    commit(repository, {"app/main.tf": ECHO.replace('"default"', '"bad"')}, "bad")
    commit(repository, {"README.md": "x", "app/README.md": "x", "other/main.tf": ECHO}, "docs")

    def at(ref, **spec):
        return module("m", source=f"git::file://{repository}//app?ref={ref}", **spec)

    for ref in ("good", "bad", "docs"):
        assert sandbox.run(at(ref), flags=["--approve"]).code == 0
    assert sandbox.tfleet("rollback", "m", "--approve", "--json").result["outputs"] == {
        "value": "default"
    }


@pytest.mark.parametrize(
    "code",
    [
        'module "it" { source = "../../private" }',
        'output "all" { value = fileset("${path.module}/../../private", "*") }',
    ],
)
def test_a_folder_can_call_and_read_only_folders_that_are_allowed(sandbox, code):
    sources = allow_modules(sandbox)
    write_files(sandbox.folder, {"private/main.tf": ECHO})
    source = write_files(sources / "m", {"main.tf": code})

    message = sandbox.run(module("m", source=source)).result["message"]

    assert f"{sandbox.folder}/private, which is not under any of modules.allowed_sources" in message


def test_a_release_keeps_its_providers_and_another_platform_s_lock_file_works(sandbox):
    [real] = sandbox.provider_mirror.glob("*/hashicorp/random/*/*")
    mirror, code = (
        sandbox.folder / "own-mirror",
        ECHO + 'resource "random_id" "it" { byte_length = 1 }',
    )

    def add(provider, version, folder):
        link = mirror / "registry.terraform.io/hashicorp" / provider / version / folder.name
        link.parent.mkdir(parents=True)
        link.symlink_to(folder)

    def versions(name):
        return sandbox.stored(sandbox.prod, f"module/{name}", ".manifest.json")["releases"][
            "current"
        ]["providers"]

    [aws] = sandbox.provider_mirror.glob("*/hashicorp/aws/*/*")
    add("aws", aws.parent.name, aws)
    add("random", "3.0.0", real)
    allow_modules(sandbox)
    sandbox.configure(terraform={"provider_mirror": str(mirror)})
    assert sandbox.run(module("m", code)).code == 0
    add("random", "4.0.0", real)

    assert sandbox.run(module("m", code, variables={"value": 2})).code == 0
    lock = """
        provider "registry.terraform.io/hashicorp/random" {
          version = "3.0.0"
          hashes  = ["h1:AAAA"]
        }
    """
    assert (
        sandbox.run(module("locked", files={"main.tf": code, ".terraform.lock.hcl": lock})).code
        == 0
    )
    assert versions("m") == versions("locked") == {"hashicorp/random": "3.0.0"}

    newer = code + '\nterraform {\n required_providers {\n random = { version = ">= 4" }\n }\n}\n'
    held = sandbox.run(module("m", newer, variables={"value": 3})).result
    assert held["reason"] == "upgrade_needs_approval"
    assert "random from 3.0.0 to 4.0.0" in held["diff"]


def test_a_bucket_gets_the_account_s_default_tags(sandbox):
    allow_modules(sandbox)
    sandbox.configure(accounts={"prod": {"default_tags": {"team": "web"}}})
    sandbox.env["HTTP_PROXY"] = sandbox.cloud.url
    declared = module("m", BUCKET, variables={"name": f"b-{sandbox.name}"})

    assert actions(sandbox.run(declared).result) == {"aws_s3_bucket.it": "create"}

    [bucket] = sandbox.state(sandbox.prod, "module/m")["resources"]
    assert bucket["instances"][0]["attributes"]["tags_all"] == {"own": "tag", "team": "web"}
    sandbox.assert_converged(declared)


def test_a_dry_run_sums_up_new_outputs_and_says_what_it_waits_for(sandbox):
    allow_modules(sandbox)
    outputs = "".join(f'output "o{n}" {{ value = {n} }}\n' for n in range(9))
    second = module("b", ECHO, variables_from={"value": output_of("a")})

    first, waiting = sandbox.run(module("a", ECHO + outputs), second, flags=["--dry-run"]).lines

    assert ("create 10 outputs" in first["diff"], "create the output" in first["diff"]) == (
        True,
        False,
    )
    assert waiting["message"].startswith("not planned yet; it needs the module a")
