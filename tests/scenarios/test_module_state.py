"""Whatever a module's code does, its state is in tfleet's bucket, and its secrets stay there."""

import json

import pytest

from harness.api import Api, grant
from harness.modules import ECHO, allow_modules, module, output_of
from harness.resources import put_event, record, zone
from harness.services import BUCKET

MARKER = "marker-51c0de"
BACKEND = 'terraform {\n backend "local" { path = "elsewhere.tfstate" }\n}'


@pytest.mark.parametrize(
    "files",
    [
        {"zzz_override.tf": BACKEND},
        {"zzzzzzzzzzzz_override.tofu": BACKEND},
        {"override.tf.json": json.dumps({"terraform": {"backend": {"local": {}}}})},
    ],
    ids=["hcl", "tofu", "json"],
)
def test_an_override_file_cannot_take_the_backend(sandbox, files):
    allow_modules(sandbox)
    overriding = module("a", files={"main.tf": ECHO, **files})

    assert sandbox.run(overriding).result["status"] == "applied"

    assert [it["name"] for it in sandbox.state(sandbox.prod, "module/a")["resources"]] == ["held"]
    assert sandbox.run(overriding).result["status"] == "unchanged"


def test_state_encryption_is_refused_before_anything_is_made(sandbox):
    allow_modules(sandbox)
    encryption = """terraform {
      encryption {
        key_provider "pbkdf2" "a" { passphrase = "long enough for the key provider" }
        method "aes_gcm" "a" { keys = key_provider.pbkdf2.a }
        method "unencrypted" "old" {}
        state {
          method = method.aes_gcm.a
          fallback { method = method.unencrypted.old }
        }
      }
    }"""

    result = sandbox.run(module("a", ECHO + encryption)).result

    assert (result["status"], "encryption" in result["message"]) == ("failed", True)
    assert (result["resources"], sandbox.stored(sandbox.prod, "module/a")) == ([], None)


def test_a_state_with_a_deeply_nested_value_is_kept(sandbox):
    allow_modules(sandbox)
    deep = module("a", ECHO + f'output "deep" {{ value = {"[" * 130}1{"]" * 130} }}')

    assert sandbox.run(deep).result["status"] == "applied"

    stored = sandbox.s3.get_object(Bucket=BUCKET, Key=sandbox.key(sandbox.prod, "module/a"))
    assert json.load(stored["Body"])["outputs"].keys() == {"value", "deep"}
    assert sandbox.run(deep).result["status"] == "unchanged"


def test_what_terraform_marks_as_sensitive_is_masked_wherever_it_has_flowed(fleet):
    allow_modules(fleet)
    code = """
    variable "token" { sensitive = true }
    variable "size" {}
    resource "random_password" "db" {
      length  = 24
      special = false
    }
    resource "terraform_data" "copy" { input = [var.token, random_password.db.result, var.size] }
    """
    given = {"token": f"{MARKER}-variable", "size": "large"}
    api = fleet.api(fleet.dispatcher())
    fleet.worker()

    result = api.result(put_event(module("a", code, variables=given, environment={"KEY": MARKER})))

    made = {it["name"]: it for it in fleet.state(fleet.prod, "module/a")["resources"]}
    password = made["db"]["instances"][0]["attributes"]["result"]
    shown = [fleet.tfleet(*it).stdout for it in (["show", "a"], ["logs", result["run_id"]])]
    resources = api.get("resources", stack="prod/module/a").ok
    said = json.dumps([result, shown, resources])
    assert (MARKER in said, password in said) == (False, False)
    assert resources["items"][0]["resource"]["spec"]["variables"]["size"] == "large"
    assert "large" in shown[0]


def test_a_secret_output_goes_only_to_a_module_whose_sender_may_publish_its_source(fleet):
    allow_modules(fleet)
    grant(fleet, "token:owner", "publisher")
    grant(fleet, "token:neighbour", "viewer")
    grant(fleet, "token:neighbour", "publisher", accounts=["dev"])
    api = Api(fleet.url(fleet.dispatcher()))
    fleet.worker()
    secret = f'output "secret" {{\n value = "{MARKER}"\n sensitive = true\n}}'
    assert api.signed("owner").result(put_event(module("db", ECHO + secret)))["status"] == "applied"

    def reason(sender, resource):
        return api.signed(sender).result(put_event(resource))["reason"]

    def taking(output):
        return {"variables_from": {"value": output_of("db", output, account="prod")}}

    public = zone("example.org", record("a", "TXT", {"variable": "value"}), **taking("secret"))
    assert [
        reason("neighbour", module("a", ECHO, "dev", **taking("value"))),
        reason("neighbour", module("b", ECHO, "dev", **taking("secret"))),
        reason("owner", module("c", ECHO, "dev", **taking("secret"))),
        reason("owner", public),
    ] == ["applied", "secret_not_allowed", "applied", "secret_not_allowed"]
    assert fleet.prod.zones() == []
