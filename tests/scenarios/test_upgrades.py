"""A new source version is shown, can be rejected, and can be rolled back. Steps follow an apply."""

import base64
import json
import sys
from itertools import pairwise
from urllib.parse import parse_qs

import pytest

from harness.modules import ECHO, allow_modules, commit, module, output_of
from harness.paths import ROOT
from harness.results import actions, applies, assert_nothing_to_do
from harness.stand_in import Answer, stand_in

EXAMPLES = ROOT / "examples"
MOVE = {"from": "aws_ssm_parameter.this", "to": "aws_ssm_parameter.address"}


@pytest.mark.slow
def test_the_example_upgrade_is_rejected_then_approved_then_rolled_back(fleet):
    repository = allow_modules(fleet) / "app"
    for version in ("v1", "v2"):
        commit(
            repository,
            {"main.tf": (EXAMPLES / f"modules/app-{version}/main.tf").read_text()},
            version,
        )
    ec2, ssm = (fleet.cloud.client(it, fleet.prod.id, "eu-west-2") for it in ("ec2", "ssm"))
    subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
    variables = {"name": "shop", "host": 10, "subnet_ids": [subnet]}
    old = module("shop", source=f"git::file://{repository}?ref=v1", variables=variables)
    new = module(
        "shop", source=f"git::file://{repository}?ref=v2", variables=variables, moves=[MOVE]
    )

    def parameters():
        return {it["Name"]: it["Version"] for it in ssm.describe_parameters()["Parameters"]}

    def kept():
        keys = [
            key for key in fleet.stored_keys() if "/module/shop" in key and "manifest" not in key
        ]
        return keys, fleet.state(fleet.prod, "module/shop"), parameters()

    fleet.up()
    applies(fleet, old)
    before = kept()

    declined = fleet.client.put(new)
    held = declined.result()
    assert (held["status"], held["reason"]) == ("awaiting_approval", "upgrade_needs_approval")
    shown = fleet.tfleet("plan", held["plan_id"]).stdout
    for line in (
        "ref=v1",
        "ref=v2",
        "move {from} to {to}".format(**MOVE),
        "+ create aws_ssm_parameter.port",
    ):
        assert line in shown
    assert fleet.tfleet("reject", held["plan_id"]).code == 0
    assert declined.result(final=True)["reason"] == "plan_rejected"
    assert kept() == before
    assert fleet.tfleet("reconcile", "prod/module/shop", "--json").result["status"] == "unchanged"

    approved = fleet.client.put(new)
    assert fleet.tfleet("approve", approved.result()["plan_id"]).code == 0
    assert actions(approved.result(final=True)) == {"aws_ssm_parameter.port": "create"}
    assert parameters() == {"/shop/address": 1, "/shop/port": 1}
    assert fleet.tfleet("state", "list", "prod/module/shop", "--json").lines
    assert fleet.client.put(new).result()["status"] == "unchanged"

    # A rollback does not need the source.
    repository.rename(repository.with_name("gone"))
    results = fleet.client.subscribe(pattern="prod.module.applied")
    back = fleet.tfleet("rollback", "shop", "--json")
    assert (back.code, actions(back.result)) == (3, {"aws_ssm_parameter.port": "delete"})
    assert fleet.tfleet("approve", back.result["plan_id"]).code == 0
    fleet.client.wait_until(lambda: results, "the rollback")
    assert parameters() == {"/shop/address": 1}
    repository.with_name("gone").rename(repository)
    assert_nothing_to_do(fleet, old)

    ssm.delete_parameter(Name="/shop/address")
    drifted = fleet.tfleet("reconcile", "prod/module/shop", "--json").result
    assert [it["address"] for it in drifted["drift"]] == ["aws_ssm_parameter.this"]
    assert fleet.tfleet("refresh", "shop", "--json").result["status"] == "applied"
    assert [it["mode"] for it in fleet.state(fleet.prod, "module/shop")["resources"]] == ["data"]
    assert parameters() == {}
    assert fleet.tfleet("reconcile", "prod/module/shop", "--repair").code == 0
    assert parameters() == {"/shop/address": 1}


def test_a_branch_that_moves_changes_nothing_until_it_is_sent_and_voids_an_approval(fleet):
    repository = allow_modules(fleet) / "app"
    extra = 'resource "terraform_data" "extra" {}'
    commit(repository, {"main.tf": ECHO}, "first")
    app = module(
        "app",
        source=f"git::file://{repository}?ref=main",
        variables_from={"value": output_of("base")},
    )
    fleet.up()
    assert set(fleet.client.put(app, module("base", ECHO)).statuses().values()) == {"applied"}

    commit(repository, {"main.tf": ECHO + extra}, "second")
    results = fleet.client.subscribe()
    applies(fleet, module("base", ECHO, variables={"value": "new"}))
    [followed] = fleet.client.wait_until(
        lambda: [it.json["data"] for it in results if it.json["data"]["stack"] == "module/app"],
        "app",
    )
    assert actions(followed) == {"terraform_data.held": "update"}

    upgrade = fleet.client.put(app)
    first = upgrade.result()["plan_id"]
    # The new commit gives the same plan, from different code.
    commit(
        repository,
        {
            "main.tf": ECHO
            + extra.replace("{}", '{\n provisioner "local-exec" { command = "true" }\n}')
        },
        "third",
    )
    assert fleet.tfleet("approve", first).code == 0
    again = upgrade.nth_result(2)
    assert (again["status"], again["plan_id"] != first) == ("awaiting_approval", True)


def test_an_upgrade_that_fails_half_way_is_rolled_back_by_run_too(sandbox):
    repository = allow_modules(sandbox) / "app"
    commit(repository, {"main.tf": ECHO}, "v1")
    failing = (
        'resource "terraform_data" "bad" {\n provisioner "local-exec" { command = "false" }\n}'
    )
    commit(repository, {"main.tf": ECHO + failing}, "v2")
    old, new = (module("app", source=f"git::file://{repository}?ref={it}") for it in ("v1", "v2"))
    assert sandbox.run(old).code == 0
    assert "no earlier version" in sandbox.tfleet("rollback", "app").stderr

    assert sandbox.run(new).result["reason"] == "upgrade_needs_approval"
    assert sandbox.run(new, flags=["--approve"]).result["status"] == "failed"
    assert sandbox.tfleet("rollback", "app").code == 3
    back = sandbox.tfleet("rollback", "app", "--approve", "--json")

    assert actions(back.result) == {"terraform_data.bad": "delete"}, back
    sandbox.assert_converged(old)


def test_a_rollback_is_not_hindered_by_the_earlier_versions_own_moves(sandbox):
    def version(*names):
        moves = (
            f"moved {{\n from = terraform_data.{old}\n to = terraform_data.{new}\n}}\n"
            for old, new in pairwise(names)
        )
        return module("m", f'resource "terraform_data" "{names[-1]}" {{}}\n' + "".join(moves))

    allow_modules(sandbox)
    for names in ("a", "ab", "abc"):
        assert sandbox.run(version(*names)).code == 0

    back, forth = (sandbox.tfleet("rollback", "m", "--json").result for _ in range(2))

    assert back["message"] == "move terraform_data.c to terraform_data.b"
    assert forth["message"] == "move terraform_data.b to terraform_data.c"
    sandbox.assert_converged(version(*"abc"))


def test_a_step_that_fails_is_reported_with_the_outputs_and_retried_alone(fleet, enter):
    allow_modules(fleet)
    server = enter(stand_in(lambda _: Answer(status=503)))
    (fleet.folder / "token").write_text("bearer-of-the-step")
    steps = {
        "note": {"command": ["sh", "-c", "cat >> notes; echo >> notes"]},
        "register": {
            "url": server.url + "/hosts/{value}",
            "method": "put",
            "token_file": "token",
            "body": {"text": "{value} is up"},
        },
    }
    fleet.configure(modules={"steps": steps})
    fleet.up()
    value = 'a/b "$(c)"'
    app = module("app", ECHO, variables={"value": value}, after_apply=["note", "register"])
    slip = fleet.client.put(module("slip", ECHO, after_apply=["regster"])).result()
    assert (slip["resources"], "did you mean register?" in slip["message"]) == ([], True)

    failed = fleet.client.put(app).result()
    assert (failed["status"], failed["reason"]) == ("failed", "step_failed")
    assert failed["message"].startswith("applied, but this step failed: register: it answered 503")
    assert (failed["outputs"], failed["changes"]["create"]) == ({"value": value}, 1)
    dependant = fleet.client.put(module("next", ECHO, depends_on=["app"]))
    assert dependant.result()["status"] == "waiting"

    server.answer = lambda _: Answer()
    retried = fleet.tfleet("retry", "app", "--json").result

    assert (retried["status"], retried["message"]) == ("applied", "steps done: register")
    assert "plan" not in retried["timings"]
    [note] = (fleet.folder / "notes").read_text().splitlines()
    assert json.loads(note) == {
        "account": "prod",
        "stack": "module/app",
        "outputs": {"value": value},
    }
    call = server.asked[-1]
    assert (call.method, call.path) == ("PUT", "/hosts/a%2Fb%20%22%24%28c%29%22")
    assert json.loads(call.body) == {"text": f"{value} is up"}
    assert call.headers["authorization"] == "Bearer bearer-of-the-step"
    assert dependant.result(final=True)["status"] == "applied"
    assert (fleet.client.put(app).result()["status"], len(server.asked)) == ("unchanged", 2)


def test_the_example_step_sets_azures_attestation_policy(sandbox, enter):
    allow_modules(sandbox)
    azure = enter(
        stand_in(
            lambda it: Answer({"access_token": "granted"}, 200 if it.method == "POST" else 202)
        )
    )
    env = {
        "AZURE_TENANT_ID": "tenant",
        "AZURE_CLIENT_ID": "client",
        "AZURE_CLIENT_SECRET": "the-clients-secret",
        "AZURE_AUTHORITY_HOST": azure.url,
        "AZURE_ATTESTATION_URL": azure.url,
    }
    step = {
        "command": [sys.executable, str(EXAMPLES / "steps/azure_attestation.py")],
        "inherit": list(env),
    }
    sandbox.configure(modules={"steps": {"attestation": step}})
    code = 'variable "url" {}\noutput "attestationURL" { value = var.url }'

    def apply(url):
        it = module(
            "cvm",
            code,
            variables={"url": url},
            outputs={"attestationURL": "string"},
            after_apply=["attestation"],
        )
        return sandbox.run(it, env=env).result["message"]

    assert "is missing or empty" in apply("")
    assert "is neither under" in apply(azure.url + "/other")
    assert not azure.asked
    assert "the answer was 202" in apply(azure.url)
    azure.answer = lambda _: Answer({"access_token": "granted"})
    assert sandbox.tfleet("retry", "cvm", env=env).code == 0

    login, put = azure.asked[-2:]
    assert login.path == "/tenant/oauth2/v2.0/token"
    assert parse_qs(login.body.decode())["scope"] == ["https://attest.azure.net/.default"]
    assert (put.method, put.path.split("?")[0]) == ("PUT", "/policies/azureGuest")
    assert put.headers["authorization"] == "Bearer granted"
    header, claims, signature = put.body.decode().split(".")
    assert (json.loads(decode(header)), signature) == ({"alg": "none"}, "")
    policy = decode(json.loads(decode(claims))["AttestationPolicy"])
    assert (policy.count("deny()"), policy.count("permit()"), '"secureboot"' in policy) == (
        5,
        1,
        False,
    )


def decode(text):
    assert "=" not in text
    return base64.urlsafe_b64decode(text + "==").decode()
