"""A module's code has its own folder and its own account, and nothing of the worker's."""

import json
import socket
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import boto3
import pytest

from emulator.refusals import refused
from harness.api import Api, grant
from harness.modules import ECHO, allow_modules, commit, module, running, vpcs, write_files
from harness.net import free_port, http
from harness.paths import PROVIDER_MIRROR, ROOT
from harness.resources import command_event, delete_event, put_event, user
from harness.results import applies
from harness.stand_in import Answer, stand_in
from harness.waiting import wait_until


def succeeding(fleet, attempts):
    """The names of the shell commands that succeed in a provisioner."""
    signs = fleet.outside / "succeeded"
    lines = [f"({it}) >/dev/null 2>&1 && echo {name} >> {signs}" for name, it in attempts.items()]
    applies(fleet, module("probe", running("\n".join([*lines, "true"]))))
    return set(signs.read_text().split())


def connects(host, port):
    return f"bash -c ': </dev/tcp/{host}/{port}'"


def in_account(account):
    return f'provider "aws" {{\n assume_role {{ role_arn = "{account.role}" }}\n}}'


def test_a_provisioner_reaches_neither_the_worker_s_files_nor_its_servers(fleet, enter, services):
    allow_modules(fleet)
    (fleet.folder / "key").write_text("the worker's")
    # One port, on which only the first address is the host's credential endpoint.
    port = free_port()
    for host in ("127.0.0.2", "127.0.0.3"):
        enter(socket.create_server((host, port)))
    dispatcher = fleet.dispatcher()
    api = urlsplit(fleet.url(dispatcher))
    env = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://127.0.0.2:{port}"}
    worker = fleet.worker(env, worker={"api_address": api.netloc})

    allowed = {
        "own_folder": "echo a > own && cat own",
        "temporary_file": "mktemp",
        "program_on_path": "python -c 'import ssl'",
        "aws": connects(*urlsplit(fleet.env["AWS_ENDPOINT_URL"]).netloc.split(":")),
        "other_server": connects("127.0.0.3", port),
    }
    denied = {
        "configuration": f"cat {fleet.folder}/tfleet.toml",
        "home": f"cat {fleet.folder}/key",
        "api_token": f"cat {fleet.folder}/api-token",
        "data_folder": f"ls {services.data_dir}",
        "other_runs": "ls ../..",
        "writing_elsewhere": f"touch {fleet.folder}/sources/new",
        "environment": f"cat /proc/{worker.pid}/environ",
        "signal": f"kill -CONT {worker.pid}",
        "redis": connects("127.0.0.1", fleet.redis.port),
        "broker": connects("127.0.0.1", fleet.broker.port),
        "api": connects(api.hostname, api.port),
        "credential_endpoint": connects("127.0.0.2", port),
    }

    assert succeeding(fleet, allowed | denied) == allowed.keys()


def test_a_dry_run_reads_no_file_of_the_worker_s_unless_it_is_listed_or_the_sandbox_is_off(sandbox):
    allow_modules(sandbox)
    (sandbox.folder / "key").write_text("the worker's")
    reads = module("a", f'output "key" {{ value = file("{sandbox.folder}/key") }}')

    def sees(**modules):
        return "the worker's" in sandbox.run(reads, flags=["--dry-run"], modules=modules).stdout

    assert [sees(), sees(read_paths=["key"]), sees(sandbox=False)] == [False, True, True]
    assert "Landlock" in sandbox.tfleet("doctor", "--local").stdout
    assert "can read all" in sandbox.tfleet("doctor", "--local", modules={"sandbox": False}).stdout


def test_where_the_kernel_cannot_confine_only_modules_are_refused(sandbox):
    allow_modules(sandbox)
    without_landlock = sandbox.folder / "tfleet"
    without_landlock.write_text(
        f'#!/bin/sh\nexec python {ROOT}/tests/harness/old_kernel.py {sandbox.binary} "$@"\n'
    )
    without_landlock.chmod(0o755)
    sandbox.binary = without_landlock

    results = {it["stack"]: it for it in sandbox.run(module("a", ECHO), user("ann")).lines}

    assert (results["iam"]["status"], results["module/a"]["reason"]) == ("applied", "not_confined")
    assert "has no Landlock" in results["module/a"]["message"]
    assert sandbox.tfleet("doctor", "--local").code == 1
    assert sandbox.run(module("a", ECHO), modules={"sandbox": False}).result["status"] == "applied"


def test_a_run_s_credentials_are_its_own_account_s_are_short_lived_and_end_with_it(fleet):
    allow_modules(fleet)
    seen, go = fleet.outside / "seen", fleet.outside / "go"
    wait = f"until [ -e {go} ]; do sleep 0.1; done"
    fleet.up()
    sent = fleet.client.put(module("a", running(f"env > {seen}~; mv {seen}~ {seen}; {wait}")))
    wait_until(seen.exists, "the provisioner")
    env = dict(line.partition("=")[::2] for line in seen.read_text().splitlines())
    url = env["AWS_CONTAINER_CREDENTIALS_FULL_URI"]
    token = {"Authorization": env["AWS_CONTAINER_AUTHORIZATION_TOKEN"]}

    keys = json.loads(http("GET", url, headers=token)[1])

    assert datetime.fromisoformat(keys["Expiration"]) < datetime.now(UTC) + timedelta(minutes=16)
    sts = boto3.client(
        "sts",
        "eu-west-2",
        endpoint_url=fleet.env["AWS_ENDPOINT_URL"],
        aws_access_key_id=keys["AccessKeyId"],
        aws_secret_access_key=keys["SecretAccessKey"],
        aws_session_token=keys["Token"],
    )
    assert sts.assume_role(RoleArn=fleet.prod.role, RoleSessionName="own")
    with refused("AccessDenied"):
        sts.assume_role(RoleArn=fleet.dev.role, RoleSessionName="other")
    assert [http("GET", f"{url}/{it}", headers=token)[0] for it in ("prod", "dev")] == [404, 404]
    go.touch()
    assert sent.result()["status"] == "applied"
    wait_until(lambda: http("GET", url, headers=token)[0] == 403, "the token to end")


@pytest.mark.slow
def test_only_an_approved_apply_has_more_than_the_plan_role(fleet):
    allow_modules(fleet)
    settings = {"plan_role": f"{fleet.prod.role}-read", "approval": "changes"}
    fleet.configure(accounts={"prod": settings})
    network = module("a", 'data "aws_vpcs" "all" {}' + vpcs("one"))
    fleet.up()

    def roles(since):
        """tfleet's own check of the account's id is left out."""
        return {it.role for it in fleet.calls(fleet.prod, since) if it.service != "sts"}

    began = fleet.cloud.mark()
    assert set(fleet.client.put(network, user("ann"), dryrun=True).statuses().values()) == {
        "planned"
    }
    sent = fleet.client.put(network)
    plan = sent.result()["plan_id"]
    assert roles(began) == {"tfleet-read"}

    fleet.client.ask("plan.approve", plan_id=plan)
    assert sent.result(final=True)["status"] == "applied"
    assert list(fleet.prod.vpcs().values()) == ["one"]

    began = fleet.cloud.mark()
    assert fleet.client.command("stack.reconcile", scope="prod").result()["status"] == "unchanged"
    assert roles(began) == {"tfleet-read"}


@pytest.mark.slow
def test_a_module_acts_in_another_account_only_if_it_names_it_and_under_its_rules(fleet):
    allow_modules(fleet)
    fleet.configure(accounts={"prod": {"approval": "changes"}})
    grant(fleet, "token:developer", "publisher", accounts=["dev"])
    grant(fleet, "token:admin", "admin")
    fleet.configure(access={"open_amqp": True})
    api = Api(fleet.url(fleet.dispatcher()))
    fleet.worker()
    code = vpcs("one", provider=in_account(fleet.prod))
    named = module("a", code, "dev", other_accounts=["prod"])

    unnamed = api.signed("developer").result(put_event(module("a", code, "dev")))
    assert (unnamed["status"], "other_accounts" in unnamed["message"]) == ("failed", True), unnamed
    api.signed("developer").post("events", put_event(named)).problem(403)

    fleet.client.ask("stack.pause", scope="prod")
    sent = fleet.client.put(named)
    assert (sent.result()["status"], sent.result()["reason"]) == ("waiting", "paused")
    fleet.client.ask("stack.resume", scope="prod")
    held = fleet.client.wait_until(
        lambda: [it for it in sent.received("result") if it["status"] == "awaiting_approval"],
        "prod's rule to hold the plan",
    )
    assert fleet.prod.vpcs() == {}
    fleet.client.ask("plan.approve", plan_id=held[0]["plan_id"])

    assert sent.result(final=True)["status"] == "applied"
    assert (list(fleet.prod.vpcs().values()), fleet.dev.vpcs()) == (["one"], {})
    assert "module/a" in fleet.tfleet("history", "prod").stdout


def test_a_called_module_is_not_downloaded_until_its_source_is_allowed(sandbox, enter):
    server = enter(stand_in(lambda _: Answer(status=404)))
    sources = allow_modules(sandbox)
    calls = f'module "far" {{ source = "{server.url}/far.tar.gz" }}'
    commit(sources / "near", {"main.tf": calls}, "v1")
    indirect = f'module "near" {{ source = "git::file://{sources}/near" }}'
    hidden = write_files(
        sources / "json", {"main.tf.json": json.dumps({"module": {"far": {"source": server.url}}})}
    )

    run = sandbox.run(module("a", calls), module("b", indirect), module("c", source=hidden))

    assert [it["reason"] for it in run.lines] == ["source_not_allowed"] * 3
    assert server.asked == []


def test_approving_or_deleting_a_module_takes_the_right_in_its_other_accounts(fleet):
    allow_modules(fleet)
    fleet.configure(accounts={"prod": {"approval": "changes"}})
    grant(fleet, "token:dev", "admin", accounts=["dev"])
    grant(fleet, "token:all", "admin")
    api = Api(fleet.url(fleet.dispatcher()))
    fleet.worker()
    held = api.signed("all").result(put_event(module("a", ECHO, "dev", other_accounts=["prod"])))

    for event in (
        command_event("plan.approve", plan_id=held["plan_id"]),
        command_event("freeze.override", scope="dev", reason="now"),
        delete_event("module", "a", "dev"),
        put_event(module("a", ECHO, "dev")),
    ):
        assert api.signed("dev").post("events", event).status == 403, event


def test_init_gets_the_worker_s_cli_configuration_and_the_module_does_not(sandbox):
    allow_modules(sandbox)
    settings, mirror = sandbox.folder / "terraformrc", sandbox.provider_mirror
    settings.write_text(
        'credentials "registry.example.org" { token = "MARKER" }\n'
        f'provider_installation {{\n filesystem_mirror {{ path = "{mirror}" }}\n}}\n'
    )
    sandbox.configure(
        terraform={"provider_mirror": None, "binary": "terraform", "binaries": ["tofu"]},
        worker={"data_dir": str(sandbox.folder / "data")},
        modules={"read_paths": [str(PROVIDER_MIRROR), str(mirror)]},
    )
    reading = f'module "c" {{\n source = "./c"\n version = tonumber(file("{settings}"))\n}}'
    modules = [
        module("a", 'resource "random_pet" "a" {}'),
        module("b", files={"main.tf": reading, "c/main.tf": ECHO}, terraform_version="1.11"),
    ]
    # Nothing listens there, so no registry is asked even if the mirror is missed.
    env = {"TF_CLI_CONFIG_FILE": str(settings), "HTTPS_PROXY": f"http://127.0.0.1:{free_port()}"}

    run = sandbox.run(*modules, flags=["--dry-run"], env=env)

    assert run.statuses == {"prod/module/a": "planned", "prod/module/b": "failed"}
    assert "MARKER" not in run.stdout
