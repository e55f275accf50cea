"""Values from Vault, Consul and sensitive outputs reach terraform, and nothing else."""

import json
import threading

import pytest

from emulator.identity import static_key
from harness.modules import ECHO, allow_modules, module, output_of
from harness.resources import group, record, zone
from harness.services import BUCKET
from harness.specs import with_spec
from harness.stand_in import Answer, stand_in
from harness.stores import TOKEN, start_stores
from harness.waiting import wait_until

MARKER = "marker-7f3a9c"


def configure(sandbox):
    stores = start_stores(sandbox)
    allow_modules(sandbox)
    (sandbox.folder / "token").write_text(TOKEN + "\n")
    sandbox.configure(
        vault={
            "url": stores.vault,
            "token_file": "token",
            "allowed_paths": ["secret/{account}", "old/"],
        },
        consul={"url": stores.consul, "token": TOKEN, "allowed_paths": ["settings"]},
    )
    return stores


def all_output(fleet):
    """Everything that the workers have output, except the state."""
    ledger = fleet.redis.client
    readers = {
        "string": ledger.get,
        "hash": ledger.hgetall,
        "set": ledger.smembers,
        "list": lambda key: ledger.lrange(key, 0, -1),
        "zset": lambda key: ledger.zrange(key, 0, -1),
        "stream": ledger.xrange,
        "none": str,
    }
    kinds = {key: ledger.type(key) for key in ledger.scan_iter()}
    stored = [
        readers[kind if isinstance(kind, str) else kind.decode()](key)
        for key, kind in kinds.items()
    ]
    keys = [
        key
        for key in fleet.stored_keys()
        if any(it in key for it in ("/logs/", "/history/", ".view."))
    ]
    files = [fleet.s3.get_object(Bucket=BUCKET, Key=key)["Body"].read() for key in keys]
    printed = [
        it.stdout + it.stderr for it in fleet.processes if it.command[0] == str(fleet.binary)
    ]
    assert any("/logs/" in key for key in keys)
    return repr([stored, files, printed, fleet.client.replies])


@pytest.mark.slow
def test_a_secret_reaches_the_cloud_and_no_log_result_plan_or_error(fleet):
    stores = configure(fleet)
    stores.write_vault("secret/prod/db", password=f"{MARKER}-two", user="admin")
    stores.write_vault("old/db", password=f"{MARKER}-one")
    stores.write_consul("settings/db", {"password": f"{MARKER}-consul"})
    stores.write_consul("settings/size", "large")
    fleet.dispatcher()
    fleet.worker(env={"TFLEET_LOG": "trace"})
    password = {"vault": "secret/prod/db", "key": "password"}
    public = zone("example.org", record("proof", "TXT", {"variable": "proof"}))
    [error] = fleet.client.put(with_spec(public, variables_from={"proof": password})).rejected()[
        "errors"
    ]
    assert "is secret" in error["message"]

    origins = {
        "kv2": password,
        "kv1": {"vault": "old/db", "key": "password"},
        "consul": {"consul": "settings/db", "key": "password"},
        "open": {"consul": "settings/size", "sensitive": False},
    }
    stored = [module(name, ECHO, variables_from={"value": it}) for name, it in origins.items()]
    onward = module(
        "onward", ECHO, "dev", variables_from={"value": output_of("kv2", account="prod")}
    )
    results = fleet.client.put(*stored, onward).results()
    assert {it["status"] for it in results.values()} == {"applied"}, results
    assert {name: it["outputs"] for name, it in results.items() if it["outputs"]} == {
        "prod/module/open": {"value": "large"}
    }

    def given(name, account=fleet.prod):
        return fleet.state(account, f"module/{name}")["outputs"]["value"]["value"]

    assert [given("kv2"), given("kv1"), given("consul"), given("onward", fleet.dev)] == [
        f"{MARKER}-{it}" for it in ("two", "one", "consul", "two")
    ]

    # Each of these makes terraform, or what it runs, quote the secret.
    head = 'variable "value" {}\nlocals { bare = nonsensitive(var.value) }\n'
    careless = {
        "function": head + 'output "n" { value = tonumber(local.bare) }',
        "condition": head
        + """resource "terraform_data" "x" {
          lifecycle {
            precondition {
              condition     = local.bare == ""
              error_message = "not ${local.bare} but ${base64encode(local.bare)}"
            }
          }
        }""",
        "provisioner": head
        + """resource "terraform_data" "x" {
          provisioner "local-exec" { command = "echo $PASSWORD; exit 1" }
        }""",
    }
    taken = {"variables_from": {"value": password}, "environment_from": {"PASSWORD": password}}
    for result in (
        fleet.client.put(*(module(*it, **taken) for it in careless.items())).results().values()
    ):
        assert (result["status"], "(sensitive)" in result["message"]) == ("failed", True), result
    bare = head + 'resource "terraform_data" "x" { input = local.bare }\n'
    bare += 'output "o" { value = "is ${local.bare}" }'
    held = fleet.client.put(module("bare", bare, **taken) | {"approval": "changes"})
    assert "(sensitive)" in fleet.tfleet("plan", held.result()["plan_id"]).stdout
    assert fleet.tfleet("approve", held.result()["plan_id"]).code == 0
    assert (held.result(final=True)["status"], held.result(final=True)["outputs"]) == (
        "applied",
        {},
    )
    assert "(sensitive)" in fleet.tfleet("show", "bare").stdout

    said = all_output(fleet)
    assert (MARKER in said, TOKEN in said, "large" in said) == (False, False, True)


def test_only_allowed_paths_are_read_and_an_account_can_have_its_keys_from_a_store(sandbox):
    stores = configure(sandbox)
    keys = {"aws_access_key_id": static_key(sandbox.dev.id), "aws_secret_access_key": MARKER}
    stores.write_vault("secret/dev/aws", **keys)
    stores.write_vault("secret/prod/db", password=MARKER)
    stores.write_vault("secret/production/db", password=MARKER)
    stores.write_consul("aws/staging", keys | {"aws_access_key_id": static_key(sandbox.staging.id)})
    places = {"dev": {"vault": "secret/dev/aws"}, "staging": {"consul": "aws/staging"}}
    sandbox.configure(
        accounts={
            name: {"assume_role": None, "credentials_from": it} for name, it in places.items()
        }
    )

    def reading(name, account="prod", **origin):
        return module(name, ECHO, account, variables_from={"value": origin})

    run = sandbox.run(
        group("readers", "dev"),
        module("keyed", ECHO, "staging"),
        reading("alike", vault="secret/production/db"),
        reading("neighbour", "dev", vault="secret/prod/db"),
        reading("keys", "dev", vault="secret/dev/aws"),
        reading("absent", vault="secret/prod/none"),
        reading("slip", vault="secret/prod/db", key="pasword"),
    )

    assert {it["stack"].removeprefix("module/"): it["reason"] for it in run.lines} == {
        "iam": "applied",
        "keyed": "applied",
        "alike": "path_not_allowed",
        "neighbour": "path_not_allowed",
        "keys": "path_not_allowed",
        "absent": "not_found",
        "slip": "bad_value",
    }
    assert json.dumps('has no key "pasword"; it has: password')[1:-1] in run.stdout
    assert MARKER not in run.stdout + run.stderr
    assert sandbox.run(reading("dots", vault="secret/prod/../dev/aws")).code == 2
    denied = sandbox.run(reading("denied", consul="settings/db"), consul={"token": "another"})
    assert (denied.result["status"], denied.result["reason"]) == ("failed", "bad_credentials")


def test_a_store_is_asked_once_a_run_with_no_proxy_and_can_be_retried_and_cancelled(fleet, enter):
    statuses, answers = [307, 412], threading.Event()

    def answer(asked):
        if "/sys/" in asked.path:
            return Answer({"data": {"path": "secret/", "type": "kv", "options": {"version": "1"}}})
        answers.wait()
        return Answer({"data": {"a": "1", "b": "2"}}, statuses.pop(0) if statuses else 200)

    vault, proxy = enter(stand_in(answer)), enter(stand_in(lambda _: Answer(status=502)))
    fleet.cleanup.callback(answers.set)
    allow_modules(fleet)
    settings = {"url": vault.url, "token": TOKEN, "allowed_paths": ["secret/"], "timeout": "1h"}
    fleet.configure(vault=settings, worker={"retry_initial": "10ms"})
    fleet.dispatcher()
    aws = fleet.env["AWS_ENDPOINT_URL"].replace("127.0.0.1", "localhost")
    fleet.worker({"HTTP_PROXY": proxy.url, "NO_PROXY": "localhost", "AWS_ENDPOINT_URL": aws})
    origins = {key.upper(): {"vault": "secret/db", "key": key} for key in "ab"}
    reading = module("a", ECHO, environment_from=origins)

    def reads():
        return [it for it in vault.asked if "/sys/" not in it.path]

    hanging = fleet.client.put(reading)
    wait_until(reads, "the first read")
    fleet.client.ask("stack.cancel", scope="prod")
    assert hanging.result()["status"] == "cancelled"

    statuses.insert(0, 200)  # For the read that was given up.
    answers.set()
    wait_until(lambda: len(statuses) == 2, "that read to end")
    result = fleet.client.put(reading).result()
    assert (result["status"], result["attempts"], len(reads())) == ("applied", 3, 4)
    assert proxy.asked == []
