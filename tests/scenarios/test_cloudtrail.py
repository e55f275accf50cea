"""Each call can be traced to its run and its sender, under any role, region and bucket."""

import re

import pytest

from emulator.identity import DEFAULT_ACCOUNT
from harness.modules import allow_modules, module
from harness.resources import record, user, zone

PARAMETER = 'resource "aws_ssm_parameter" "it" {\nname = "it"\ntype = "String"\nvalue = "x"\n}'


def label(call):
    return dict(re.findall(r"tfleet-(run|sender)/(\S+)", call.user_agent))


@pytest.mark.parametrize("proxy", [True, False], ids=["pooled", "not pooled"])
def test_each_write_names_its_own_run_and_sender_and_no_call_names_another(fleet, proxy):
    allow_modules(fleet)
    fleet.set_deletion("allow")
    fleet.configure(terraform={"provider_gate": proxy})
    fleet.up()
    commands = {
        "ann": ["submit", fleet.write(user("app"))],
        "bob": ["submit", fleet.write(user("app", tags={"a": "b"}))],
        "cat": ["delete", "iam_user", "app"],
        "dan": ["submit", fleet.write(zone("example.org", record("www", "A", "192.0.2.1")))],
        "eve": ["submit", fleet.write(module("app", PARAMETER) | {"account": "prod"})],
    }

    for sender, command in list(commands.items())[: None if proxy else 1]:
        since = fleet.cloud.mark()
        result = fleet.tfleet(*command, "--json", "--actor", sender).result

        calls = fleet.calls(fleet.prod, since)
        writes = [label(it) for it in calls if it.writes]
        assert {it.get("run") for it in writes} == {result["run_id"]}, calls
        assert all(sender in it["sender"] for it in writes)
        assert all(label(it) in ({}, writes[0]) for it in calls)
        assert {it.session for it in calls} <= {"tfleet", f"tfleet-{result['run_id']}"}


def test_a_role_gets_its_external_id_and_tags_in_a_region_that_both_accounts_have(sandbox):
    settings = {"external_id": "x-1", "source_identity": "fleet", "session_tags": {"team": "sre"}}
    sandbox.configure(
        accounts={"prod": {"region": "af-south-1", **settings}}, worker={"session": "5m"}
    )
    sandbox.cloud.control("demand-external-id", account=sandbox.prod.id, id="x-1")

    assert sandbox.run(user("ann")).result["status"] == "applied"

    [call] = sandbox.calls(action="AssumeRole")
    assert (call.region, call.asked["DurationSeconds"]) == ("us-east-1", "900")
    assert (call.asked["SourceIdentity"], call.asked["Tags.member.1.Value"]) == ("fleet", "sre")


def test_a_session_from_another_role_s_is_no_longer_than_an_hour(sandbox):
    sts = sandbox.cloud.client("sts", sandbox.home)
    role = f"arn:aws:iam::{sandbox.home}:role/tfleet-worker"
    own = sts.assume_role(RoleArn=role, RoleSessionName="pod")["Credentials"]
    env = {"AWS_ACCESS_KEY_ID": own["AccessKeyId"], "AWS_SESSION_TOKEN": own["SessionToken"]}

    checked = sandbox.tfleet(
        "doctor", "--local", "--account", "prod", env=env, worker={"session": "4h"}
    )

    assert checked.code == 0, checked


@pytest.mark.parametrize(
    ("settings", "headers"),
    [
        ({"encrypt": True}, ["AES256", None]),
        ({"kms_key_id": "alias/state"}, ["aws:kms", "alias/state"]),
    ],
)
def test_a_bucket_may_be_in_another_region_and_demand_encryption(sandbox, settings, headers):
    sandbox.cloud.client("s3", DEFAULT_ACCOUNT).create_bucket(Bucket=sandbox.name)
    sandbox.cloud.control(
        "restrict-bucket", name=sandbox.name, region="eu-west-1", encryption=headers
    )
    sandbox.configure(state={"url": f"s3://{sandbox.name}"}, worker={"max_attempts": 1})

    assert sandbox.run(zone("example.org")).code == 1
    assert sandbox.run(zone("example.org"), state=settings).result["status"] == "applied"
