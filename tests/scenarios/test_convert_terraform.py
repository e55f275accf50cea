"""A repository that terraform and Terragrunt have applied is converted, and plans empty."""

import pytest
import yaml

from harness.modules import ECHO, write_files
from harness.repository import Repository
from harness.waiting import wait_until

SIZED = """
variable "size" {}
module "echo" {
  source = "../../modules/echo"
  value  = "${terraform.workspace}-${var.size}"
}
"""
NESTED = """{
  all   = [dependency.a.outputs.value, dependency.b.outputs.value.b]
  first = "${dependency.a.outputs.value[0]}/$${aws:userid}"
}"""


def convert(sandbox, team, env=None, within=""):
    out, folder = sandbox.folder / "converted", team.folder / within
    done = sandbox.tfleet(
        "convert", "--terraform", folder, "--out", out, "--account", "prod", "--json", env=env
    )
    assert done.code == 0, done
    *rows, needed = done.lines
    files = {it.name.split(".")[1]: it for it in out.glob("*")}
    return files, rows, needed["configuration"]


def write_units(team, **units):
    backend = team.settings("${path_relative_to_include()}.tfstate")
    shared = f"""
        remote_state {{
          backend  = "s3"
          generate = {{ path = "backend.tf", if_exists = "overwrite" }}
          config   = {{
            {backend}
          }}
        }}
        generate "more" {{
          path      = "more.tf"
          if_exists = "overwrite"
          contents  = "resource \\"terraform_data\\" \\"generated\\" {{}}"
        }}
        inputs = {{ undeclared = 1 }}
    """
    head = """
        include "root" { path = find_in_parent_folders("root.hcl") }
        terraform { source = "../../modules//echo" }
    """
    files = {f"units/{name}/terragrunt.hcl": head + own + "\n" for name, own in units.items()}
    write_files(team.folder, files | {"units/root.hcl": shared, "modules/echo/main.tf": ECHO})


def dependency(name, more=""):
    return f"""
        dependency "{name}" {{
          config_path  = "../{name}"
          mock_outputs = {{ value = "mock" }}
          {more}
        }}
    """


@pytest.mark.slow
def test_roots_workspaces_and_units_plan_empty_and_so_do_their_tools_after_a_change(fleet):
    team = Repository(fleet)
    write_units(
        team,
        a='inputs = { value = ["a", 1.5] }',
        b="inputs = { value = { b = true } }",
        c=dependency("a") + dependency("b") + "inputs = { value = dependency.b.outputs.value }",
        d=dependency("a") + dependency("b") + f"inputs = {{ value = {NESTED} }}",
    )
    root = team.root(
        "live/app", SIZED, **{f"env/{it}.tfvars": f'size = "{it[0]}"' for it in ("dev", "prod")}
    )
    team.run(root, "terraform init")
    for name in ("dev", "prod"):
        team.run(
            root,
            f"terraform workspace new {name}",
            f"terraform apply -auto-approve -var-file=env/{name}.tfvars",
        )
    team.run(team.folder / "units", "terragrunt run --all apply")

    files, rows, configuration = convert(fleet, team)

    assert sorted(files) == [
        "live-app-dev",
        "live-app-prod",
        "units-a",
        "units-b",
        "units-c",
        "units-d",
    ]
    assert not any(row["needs"] for row in rows), rows
    assert f"s3://{team.bucket}/env:/dev/live/app.tfstate" in configuration
    modules = {name: yaml.safe_load(it.read_text()) for name, it in files.items()}
    assert modules["units-c"]["variables_from"] == {
        "value": {"module": "units-b", "output": "value"}
    }
    assert modules["units-d"]["spec"]["variable_templates"]["value"] == {
        "all": ["${a_value}", "${b_value.b}"],
        "first": "${a_value[0]}/$${aws:userid}",
    }
    fleet.up()
    planned = fleet.client.put(*modules.values(), dryrun=True).results()
    assert {it["message"] for it in planned.values()} == {"no changes"}, planned
    assert set(fleet.client.put(*modules.values()).statuses(final=True).values()) == {"unchanged"}

    (root / "env/prod.tfvars").write_text('size = "large"')
    unit = team.folder / "units/a/terragrunt.hcl"
    unit.write_text(unit.read_text().replace("1.5", "2"))
    modules["units-a"]["spec"]["variables"]["value"] = ["a", 2]
    sent = fleet.client.put(*(modules[it] for it in ("live-app-prod", "units-a")))
    fleet.tfleet("approve", sent.results()["prod/module/live-app-prod"]["plan_id"])
    assert set(sent.statuses(final=True).values()) == {"applied"}

    wait_until(
        lambda: fleet.status()["prod/module/units-d"]["result"]["status"] == "applied",
        "the dependant",
    )

    team.run(root, "terraform plan -detailed-exitcode -var-file=env/prod.tfvars")
    team.run(team.folder / "units", "terragrunt run --all -- plan -detailed-exitcode")


def test_no_secret_and_no_mock_is_written_and_what_needs_a_person_is_named(sandbox):
    team = Repository(sandbox)
    write_units(
        team,
        a="inputs = { value = 1 }",
        secret='inputs = { value = get_env("DB_PW") }',
        derived=dependency("a")
        + 'inputs = { value = trimprefix(dependency.a.outputs.value, "x") }',
        second='dependencies { paths = ["../derived"] }',
        third='dependencies { paths = ["../second"] }',
        mocked=dependency("a", "skip_outputs = true")
        + "inputs = { value = dependency.a.outputs.value }",
    )
    role = """
        variable "id" {}
        provider "aws" {
          assume_role { role_arn = "arn:aws:iam::${var.id}:role/x" }
        }
    """
    team.root("dev", role, **{"terraform.tfvars": f'id = "{sandbox.dev.id}"'})
    write_files(team.folder, {"gcs/main.tf": 'terraform {\n backend "gcs" {}\n}\n'})

    files, rows, _ = convert(sandbox, team, {"DB_PW": "hunter2"})

    assert sorted(files) == ["dev", "units-a", "units-secret"]
    assert not any(word in it.read_text() for it in files.values() for word in ("hunter2", "mock"))
    found = {row["folder"]: f"{row['stack']} {row['needs']}" for row in rows}
    for folder, said in {
        "dev": "dev/module/dev",
        "gcs": "its backend is gcs",
        "units/derived": "worked out from a dependency",
        "units/third": "depends on units/second, which is not converted",
        "units/mocked": "only mock outputs",
        "units/secret": "value seems to be a secret",
    }.items():
        assert said in found[folder]


def test_a_secret_may_hide_in_a_shared_file_or_in_code_that_is_elsewhere(sandbox):
    team = Repository(sandbox)
    write_units(team, a="inputs = { value = 1 }")
    unit = team.folder / "units/a/terragrunt.hcl"
    unit.write_text(unit.read_text().replace("../../modules//echo", f"git::file://{team.folder}/x"))
    _, [row], _ = convert(sandbox, team)
    assert "check that none of its variables is sensitive" in row["needs"][0]


def test_a_shared_file_s_secrets_count_for_the_units_that_read_it_wherever_it_is(sandbox):
    team = Repository(sandbox)
    write_units(team, a='include "db" { path = "../../.common/db.hcl" }', b="")
    secret = 'inputs = { value = run_cmd("--terragrunt-quiet", "echo", "hunter2") }'
    write_files(team.folder, {".common/db.hcl": secret, ".git/HEAD": ""})

    files, rows, _ = convert(sandbox, team, within="units")

    assert (sorted(files), "run_cmd" in rows[0]["needs"][0]) == (["b"], True)


def test_terragrunt_s_safeguards_are_kept_and_nothing_is_passed_over_in_silence(sandbox):
    team = Repository(sandbox)
    write_units(
        team,
        kept="prevent_destroy = true",
        off='exclude {\n if = true\n actions = ["all"]\n}',
        tag='inputs = { value = get_env("IMAGE_TAG", "latest") }',
    )
    write_files(team.folder, {"stack/terragrunt.stack.hcl": ""})

    files, rows, _ = convert(sandbox, team)

    protected = {name: yaml.safe_load(it.read_text()).get("protect") for name, it in files.items()}
    assert protected == {"units-kept": True, "units-tag": None}
    needs = {row["folder"]: str(row["needs"]) for row in rows}
    said = {"stack": "stack generate", "units/off": "excluded", "units/tag": "IMAGE_TAG is not set"}
    assert all(text in needs[folder] for folder, text in said.items()), needs


def test_each_backend_file_gets_its_own_variables_and_a_file_that_is_left_over_is_named(sandbox):
    team = Repository(sandbox)
    files = {"common.tfvars": "owner = 1"}
    for env in ("dev", "prod"):
        files |= {f"env/{env}/eu.tfbackend": f'key = "{env}"', f"env/{env}/eu.tfvars": "size = 1"}
    team.root("app", 'variable "size" {}', **files)

    files, rows, _ = convert(sandbox, team)

    for env in ("dev", "prod"):
        spec = yaml.safe_load(files[f"app-{env}-eu"].read_text())["spec"]
        assert spec["variable_files"] == [f"env/{env}/eu.tfvars"]
    assert rows[1]["needs"][0].endswith("applied with: common.tfvars")


def test_a_secret_may_be_in_a_file_of_variables_or_be_taken_out_of_a_larger_one(sandbox):
    team = Repository(sandbox)
    write_units(
        team,
        cut='inputs = { value = upper(split("/", get_env("PAIR"))[1]) }',
        decoded='inputs = { value = jsondecode(get_env("ALL")).stripe }',
        file="",
        broken='inputs = { value = [jsondecode(get_env("ALL")).absent] }',
        plain='inputs = { value = "plain" }',
    )
    code = ECHO + 'variable "stripe" { sensitive = true }'
    files = {"modules/echo/main.tf": code, "units/file/a.auto.tfvars": 'stripe = "sk_live_1"'}
    write_files(team.folder, files)

    env = {"PAIR": "app/hunter2", "ALL": '{"stripe": "sk_live_2"}'}
    files, rows, _ = convert(sandbox, team, env)

    assert sorted(files) == ["units-cut", "units-decoded", "units-plain"]
    written = (str(rows) + "".join(it.read_text() for it in files.values())).lower()
    assert ("hunter2" in written, "sk_live" in written) == (False, False)
    assert yaml.safe_load(files["units-plain"].read_text())["spec"]["variables"]["value"] == "plain"


def test_a_backend_file_adds_to_a_whole_backend_and_each_root_keeps_its_provider_s_account(sandbox):
    team = Repository(sandbox)
    for name, digit in (("a", "1"), ("b", "2")):
        code = f'provider "aws" {{ allowed_account_ids = ["{digit * 12}"] }}'
        team.root(name, code, **{"live.tfbackend": 'dynamodb_table = "other"'})
    sandbox.configure(accounts=None)

    files, _, _ = convert(sandbox, team)

    modules = [yaml.safe_load(files[it].read_text()) for it in sorted(files)]
    assert [(it["account"], it["spec"]["state"]["lock_table"]) for it in modules] == [
        ("aws-111111111111", "other"),
        ("aws-222222222222", "other"),
    ]
