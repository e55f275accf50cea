"""This build takes over what a released one stored. tests/fixtures/README.md describes the data."""

import json

import pytest
from stored import setup
from stored.make import read
from stored.recorder import recorder
from stored.snapshot import Snapshot

from harness.client import Sent
from harness.paths import ROOT
from harness.resources import user
from harness.results import actions, assert_nothing_to_do

MANIFEST = ".manifest.json"


@pytest.mark.slow
def test_a_fleet_carries_on_from_what_format_1_stored(fleet, enter):
    aws = enter(recorder(fleet.cloud))
    setup.configure(fleet, aws.url)
    snapshot = Snapshot(ROOT / "tests/fixtures/format-1", fleet)
    aws.replay(snapshot.document("aws"))
    snapshot.load()
    sent = {}
    for name, saved in snapshot.document("events").items():
        fleet.client.replies[saved["correlation_id"]] += saved["replies"]
        sent[name] = Sent(fleet.client, saved["event"], saved["correlation_id"])

    for command in snapshot.document("commands"):
        printed = read(fleet, command["arguments"])
        assert lost(command["output"], printed) == [], command["arguments"]

    # With no dispatcher to send it again, only the old job itself can start this run.
    fleet.worker()
    assert actions(sent["queued job"].result()) == {"aws_iam_user.queued": "create"}
    fleet.dispatcher()
    assert actions(sent["queued event"].result()) == {"aws_iam_user.unread": "create"}

    for name in ("answered", "rejected"):
        repeated = fleet.client.send(sent[name].event).results(final=True)
        assert lost(sent[name].results(final=True), repeated) == []

    held = {
        "held deletion": {"aws_iam_user.leaves": "delete"},
        "held upgrade": {"terraform_data.port": "create"},
    }
    for name, changes in held.items():
        approval = fleet.tfleet("approve", sent[name].result()["plan_id"])
        assert approval.code == 0, approval
        result = sent[name].nth_result(2)
        assert (result["status"], actions(result)) == ("applied", changes), result

    assert fleet.staging.users() == {"sam"}
    assert fleet.tfleet("resume", "staging").code == 0
    assert sent["paused"].result(final=True)["status"] == "applied"
    assert sent["paused check"].result(final=True)["status"] in ("applied", "unchanged")
    assert fleet.staging.iam_contents()["groups"] == {}
    rollout = sent["rollout"].accepted()["answer"]["rollout_id"]
    assert fleet.tfleet("rollout", "resume", rollout).code == 0
    assert sent["rollout"].statuses(final=True) == {"dev/iam": "applied", "staging/iam": "applied"}

    # A repair plans each whole stack, and writes its manifest again.
    repairs = fleet.client.command("stack.reconcile", scope="*", repair=True).results()
    assert {stack: result["resources"] for stack, result in repairs.items()} == {
        stack: [] for stack in fleet.status()
    }
    assert fleet.prod.users() == {"ann", "stays"}
    assert sorted(call["form"]["Action"] for call in aws.writes) == [
        "CreateGroup",
        *["CreateUser"] * 3,
        "DeleteUser",
    ]
    assert_nothing_to_do(fleet, setup.CLUSTER, setup.ZONE, setup.app("v2"), user("queued", "dev"))
    assert_manifests_lost_nothing(fleet, snapshot)
    assert fleet.redis.client.zrange("tfleet:1:timers", 0, -1, withscores=True) == [
        *snapshot.document("redis")["tfleet:1:timers"]["zset"].items()
    ]
    assert fleet.client.depth("tfleet.dead") == 0
    said = {it["message"] for it in fleet.logs(level="WARN") + fleet.logs(level="ERROR")}
    assert said <= {"ledger rebuilt from the manifests"}, "which follows any restart of Redis"


def assert_manifests_lost_nothing(fleet, snapshot):
    accounts = {account.id: account for account in fleet.accounts.values()}
    for key, text in snapshot.bucket().items():
        if not key.endswith(MANIFEST):
            continue
        account, stack = key.removesuffix(MANIFEST).split("/", 1)
        old, new = json.loads(text), fleet.stored(accounts[account], stack, MANIFEST)
        assert old.pop("run") != new["run"], f"{key} was not written again"
        # What the test itself has changed.
        old["objects"].pop("aws_iam_user.leaves", None)
        if stack in ("iam", "module/app"):
            del old["state"]
        if stack == "module/app":
            old["releases"]["previous"] = old["releases"].pop("current")
        assert lost(old, new) == [], key


def lost(old, new, path=""):
    """Where `new` lacks a field of `old`, or has another value. It may add, and fill nulls."""
    if isinstance(old, dict) and isinstance(new, dict):
        missing = [f"{path}/{name} is missing" for name in old.keys() - new.keys()]
        both = old.keys() & new.keys()
        return missing + [
            it for name in both for it in lost(old[name], new[name], f"{path}/{name}")
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return lost(dict(enumerate(old)), dict(enumerate(new)), path)
    return [] if old is None or old == new else [f"{path} was {old!r} and is {new!r}"]
