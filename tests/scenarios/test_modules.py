"""A module takes its variables as they were written, and only listed code runs."""

import json
from xml.etree import ElementTree

import pytest

from harness.modules import ECHO, allow_modules, module, write_files
from harness.results import actions


def test_variables_keep_their_values_and_types_and_files_come_first(sandbox):
    allow_modules(sandbox)
    value = {
        "text": ["", '${upper("a")}', "%{ if true }", "010", 'a\n"b"', "true"],
        "numbers": [0, -3, 1.5],
        "empty": {"list": [], "map": {}, "null": None},
        "flag": False,
    }
    more = {"variable": {name: {} for name in ("first", "second")}}
    more["output"] = {"files": {"value": "${var.first} ${var.second}"}}
    files = {
        "main.tf": "\ufeff" + ECHO.replace("\n", "\r\n"),
        "more.tf.json": more,
        "a.tfvars": 'first = "a"\nsecond = "a"\nvalue = "lost"',
        "env/b.tfvars.json": {"second": "b"},
    }
    echo = module(
        "Echo",
        files=files,
        variables={"value": value},
        variable_files=["a.tfvars", "env/b.tfvars.json"],
    )

    result = sandbox.run(echo).result

    assert (result["stack"], result["status"]) == ("module/echo", "applied"), result
    assert result["outputs"] == {"value": value, "files": "a b"}
    assert sandbox.run(echo).result["status"] == "unchanged"
    sandbox.assert_converged(echo)


def test_instances_of_one_source_have_separate_states_whatever_backend_it_names(sandbox):
    code = 'terraform {\n backend "s3" { bucket = "elsewhere" }\n}\n' + ECHO
    write_files(allow_modules(sandbox) / "echo", {"main.tf": code})
    refused = sandbox.run(module("a", source="./sources/echo")).result
    assert (refused["reason"], "may have a state" in refused["message"]) == ("already_exists", True)
    anew = {"source": "./sources/echo", "state": {"new": True}}
    instances = [module(it, **anew, variables={"value": it}) for it in "ab"]

    results = sandbox.run(*instances).lines

    assert {it["stack"]: it["outputs"]["value"] for it in results} == {
        "module/a": "a",
        "module/b": "b",
    }
    assert sandbox.state(sandbox.prod, "module/a")["outputs"]["value"]["value"] == "a"
    assert [it.name for it in (sandbox.folder / "sources/echo").iterdir()] == ["main.tf"]


def test_only_listed_code_runs(sandbox):
    sources = allow_modules(sandbox)
    mark = sandbox.outside / "ran"
    code = f"""resource "terraform_data" "x" {{
      provisioner "local-exec" {{ command = "touch {mark}" }}
    }}"""
    outside = write_files(sandbox.folder / "sources-too", {"main.tf": code})
    (sources / "link").symlink_to(outside)
    write_files(sources / "caller", {"main.tf": f'module "m" {{ source = "{outside}" }}'})
    climb = "../" * 20 + outside[1:]
    tries = {
        "alike": module("alike", source=outside),
        "link": module("link", source=f"{sources}/link"),
        "caller": module("caller", source=f"{sources}/caller"),
        "climber": module("climber", f'module "m" {{ source = "{climb}" }}'),
    }

    results = {it["stack"]: it for it in sandbox.run(*tries.values()).lines}
    inline = sandbox.run(module("inline", code), modules={"allow_inline": False})
    dots = sandbox.run(module("dots", source=f"{sources}/../sources-too"))

    for name in ("alike", "link", "caller"):
        assert results[f"module/{name}"]["reason"] == "source_not_allowed", results
    assert "outside its source" in results["module/climber"]["message"]
    assert (inline.code, inline.result["status"]) == (3, "blocked")
    assert "modules.allow_inline" in inline.result["message"]
    assert (dots.code, "`..`" in dots.stderr) == (2, True)
    assert not mark.exists()
    assert sandbox.run(module("inline", code)).code == 0
    assert mark.exists()


@pytest.mark.parametrize("proxy", [True, False])
def test_a_module_has_its_accounts_credentials_and_none_of_the_workers(sandbox, proxy):
    allow_modules(sandbox)
    seen = sandbox.outside / "environment"
    code = f"""
    resource "random_pet" "name" {{}}
    resource "terraform_data" "look" {{
      provisioner "local-exec" {{ command = "env > {seen}" }}
    }}
    output "name" {{ value = random_pet.name.id }}
    """
    if proxy:
        code += """
        data "aws_caller_identity" "own" {}
        output "account" { value = data.aws_caller_identity.own.account_id }
        output "service" { value = provider::aws::arn_parse("arn:aws:iam::1:root").service }
        terraform {
          required_providers {
            aws = { source = "hashicorp/aws" }
          }
        }
        """
    pet = module("pet", code, account="staging", environment={"GREETING": "$(hello)"})
    env = {
        "VAULT_TOKEN": "the-workers",
        "TFLEET_REDIS_URL": "redis://:the-workers@127.0.0.1:1",
        "TFLEET_LOG": "debug",
    }

    run = sandbox.run(pet, env=env, terraform={"provider_gate": proxy})

    assert run.result["status"] == "applied", run
    assert f'"gates":{2 if proxy else 0}' in run.stderr
    variables = dict(line.split("=", 1) for line in seen.read_text().splitlines())
    assert variables["GREETING"] == "$(hello)"
    assert variables["HOME"] != sandbox.env["HOME"]
    for secret in (
        "the-workers",
        sandbox.env["AWS_ACCESS_KEY_ID"],
        sandbox.env["AWS_SECRET_ACCESS_KEY"],
    ):
        assert secret not in seen.read_text()
    if proxy:
        outputs = run.result["outputs"]
        assert (outputs["account"], outputs["service"]) == (sandbox.staging.id, "iam")


def test_a_module_chooses_among_the_configured_binaries(sandbox):
    sources = allow_modules(sandbox)
    sandbox.configure(terraform={"binaries": ["terraform"]})
    source = write_files(sources / "m", {"main.tf": 'resource "random_id" "x" { byte_length = 4 }'})

    def applied_by(version):
        result = sandbox.run(module("m", source=source, terraform_version=version)).result
        return result["status"], result["message"]

    assert applied_by("terraform 1.15")[0] == "applied"
    assert sandbox.state(sandbox.prod, "module/m")["terraform_version"].startswith("1.15.")
    assert applied_by("1.11")[0] == "unchanged"
    status, message = applied_by("1.5")
    assert (status, "OpenTofu v1.11" in message, "Terraform v1.15" in message) == (
        "failed",
        True,
        True,
    )


def test_outputs_and_variables_are_checked_before_anything_is_applied(sandbox):
    allow_modules(sandbox)
    wrong = [
        module("absent", ECHO, outputs=["valeu"]),
        module("typed", ECHO, outputs={"value": "list"}),
        module("slip", ECHO, variables={"valeu": 1}),
        module("broken", 'resource "terraform_data" "x" {\n  input = var.none\n}'),
    ]
    chosen = module(
        "chosen",
        ECHO + 'output "other" { value = 1 }',
        outputs={"name": {"from": "value", "type": "string"}},
    )

    results = {it["stack"].removeprefix("module/"): it for it in sandbox.run(*wrong, chosen).lines}

    assert results.pop("chosen")["outputs"] == {"name": "default"}
    assert "(main.tf:2)" in results.pop("broken")["message"]
    assert {name: it["message"] for name, it in results.items()} == {
        "absent": "the module has no output valeu; it has: value",
        "typed": "the output value has the type string, and not list",
        "slip": "the module has no variable valeu; did you mean value?",
    }
    assert [key for key in sandbox.stored_keys() if key.endswith(".tfstate")] == [
        sandbox.key(sandbox.prod, "module/chosen")
    ]


def test_a_destroy_is_guarded_and_has_the_same_variables_and_files(sandbox):
    code = """
    variable "required" { type = string }
    resource "terraform_data" "x" { input = var.required }
    """
    source = allow_modules(sandbox) / "m"
    assert (
        sandbox.run(
            module("m", source=write_files(source, {"main.tf": code}), variables={"required": ""})
        ).code
        == 0
    )
    (source / "main.tf").unlink()
    delete = ("delete", "module", "m", "--account", "prod", "--local", "--json")

    held = sandbox.tfleet(*delete)
    assert (held.code, held.result["reason"]) == (3, "deletion_needs_approval")
    assert sandbox.state(sandbox.prod, "module/m")["resources"]

    assert actions(sandbox.tfleet(*delete, "--allow-deletion").result) == {
        "terraform_data.x": "delete"
    }
    assert not sandbox.state(sandbox.prod, "module/m")["resources"]
    assert not [key for key in sandbox.stored_keys() if ".packages" in key or ".view" in key]
    assert sandbox.tfleet(*delete).result["status"] == "unchanged"


def test_show_output_and_graph_describe_what_was_applied(sandbox):
    allow_modules(sandbox)
    code = (
        ECHO
        + """
    resource "terraform_data" "after" { input = "hidden-${terraform_data.held.id}" }
    output "secret" {
      value     = terraform_data.after.input
      sensitive = true
    }
    """
    )
    assert sandbox.run(module("m", code, variables={"value": ["<a>"]})).code == 0
    picture = sandbox.folder / "graph.svg"

    assert json.loads(sandbox.tfleet("output", "m", "--json").stdout) == {"value": ["<a>"]}
    assert "is sensitive" in sandbox.tfleet("output", "prod/module/m", "secret").stderr
    shown = sandbox.tfleet("show", "m", "--account", "prod").stdout
    assert ('resource "terraform_data" "held"' in shown, "hidden-" in shown) == (True, False)
    assert sandbox.tfleet("graph", "m").stdout.startswith("digraph")
    assert sandbox.tfleet("graph", "m", "--svg", picture).code == 0
    assert "terraform_data.after" in "".join(ElementTree.parse(picture).getroot().itertext())
    unknown = sandbox.tfleet("show", "n")
    assert (unknown.code, "no module or cluster" in unknown.stderr) == (2, True)


@pytest.mark.parametrize("binary", ["tofu", "terraform"])
def test_an_ephemeral_resource_is_no_change(sandbox, binary):
    allow_modules(sandbox)
    sandbox.configure(terraform={"binary": binary})
    it = module("m", ECHO + 'ephemeral "random_password" "once" { length = 8 }')

    assert actions(sandbox.run(it).result) == {"terraform_data.held": "create"}
    sandbox.assert_converged(it)
