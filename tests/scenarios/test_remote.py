"""The command line operates a fleet with an address and a token, and nothing else."""

from harness.api import grant, token_of
from harness.net import free_port
from harness.pgp import Keyring
from harness.resources import user
from harness.sandbox import finish
from harness.specs import prod_user
from harness.waiting import wait_until
from scenarios.checks import assert_one_sentence


def laptop(fleet, url, token):
    """Starts tfleet with an empty configuration and no AWS credentials."""
    (empty := fleet.folder / "empty.toml").touch()
    env = {"TFLEET_CONFIG": str(empty), "TFLEET_API_URL": url, "TFLEET_API_TOKEN": token}
    env |= {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}
    return lambda *arguments: fleet.start(*arguments, env=env)


def test_every_command_for_a_fleet_works_through_the_api_alone(fleet, enter):
    made = fleet.tfleet("token", "on-call", "--json").result
    access = {"tokens": {"on-call": {"sha256": made["sha256"]}}}
    access["grants"] = [{"to": ["token:on-call"], "role": "admin"}]
    fleet.configure(access=access, worker={"upkeep": "100ms"}, rollout={"size": 1, "wait": "1h"})
    fleet.configure(accounts={it: {"labels": {"ring": "test"}} for it in ("dev", "staging")})
    start = laptop(fleet, fleet.url(fleet.dispatcher()), made["token"])
    fleet.worker()

    def tfleet(*arguments, code=0):
        outcome = finish(start(*arguments))
        assert outcome.code == code, outcome
        return outcome

    def assert_as_direct(*arguments):
        remote = tfleet(*arguments).stdout
        assert remote == fleet.tfleet(*arguments).stdout != ""
        return remote

    assert "knows you as on-call: admin" in tfleet("doctor").stdout
    ann = prod_user(
        "ann", enter(Keyring(fleet.folder / "gpg")).curve25519("ann").armoured, access_keys=["one"]
    )
    assert tfleet("submit", fleet.write(ann, user("bob")), "--json").result["status"] == "applied"
    plan = tfleet("delete", "iam_user", "bob", "--json", code=3).result["plan_id"]
    assert_as_direct("plan", plan)
    tfleet("approve", plan, "--actor", "night-shift", "--reason", "has left")
    assert "applied" in tfleet("logs", "-f", "prod/iam").stdout.splitlines()[-1]
    assert tfleet("reconcile", "prod", "--json").result["status"] == "unchanged"
    for arguments in (
        ["status"],
        ["history"],
        ["credentials", "ann"],
        ["state", "list", "prod/iam"],
    ):
        assert_as_direct(*arguments, "--json")
    assert ("night-shift via on-call", "approve") in fleet.history()
    assert "aws_iam_user" in assert_as_direct("state", "config", "prod/iam")
    assert_one_sentence(finish(start("state", "show", "prod/iam")), 2, "secrets")
    newest = tfleet("state", "list", "prod/iam", "--json").lines[0]["version"]
    tfleet("state", "restore", "prod/iam", newest)
    assert "bob" in str(fleet.state(fleet.prod, "iam"))
    assert tfleet("rebuild", "--json").result == {"stacks": 1, "skipped": 0}

    tfleet("pause", "--all")
    tfleet("submit", fleet.write(user("cat", {"accounts": {"ring": "test"}})), "--no-wait")
    rollout = tfleet("rollout", "list", "--json").result["rollout_id"]
    assert "cancelled dev/iam" in tfleet("cancel", "dev").stdout
    tfleet("rollout", "abandon", rollout)
    tfleet("resume", "--all")
    assert_one_sentence(finish(start("override", "prod", "--reason", "x")), 2, "no freeze")

    for body in (b"one", b"one", b"two"):
        fleet.client.publish(body)
    wait_until(lambda: fleet.client.depth("tfleet.dead") == 3, "the dead letters")
    letters = tfleet("dead", "list", "--json").lines
    assert {tfleet("dead", "show", it["id"]).stdout for it in letters} == {"one", "two"}
    assert "replayed 3" in tfleet("dead", "replay", "--all").stderr
    assert "dropped 3" in tfleet("dead", "drop", "--all").stderr
    assert not any(made["token"] in process.stderr for process in fleet.processes)


def test_a_wait_outlasts_the_dispatcher_and_redis_and_each_refusal_is_one_sentence(fleet):
    grant(fleet, "token:ci", "publisher", names=["ann"])
    listen = {"listen": f"127.0.0.1:{free_port()}"}
    url, files = f"http://{listen['listen']}", fleet.write(user("ann", "dev"))
    ci = laptop(fleet, url, token_of("ci"))
    assert_one_sentence(finish(ci("submit", files)), 1, url, "api.url")

    dispatcher = fleet.dispatcher(http=listen)
    assert_one_sentence(finish(laptop(fleet, url, "wrong")("status")), 2, "TFLEET_API_TOKEN")
    assert_one_sentence(finish(ci("pause", "dev")), 2, "approver")
    assert_one_sentence(finish(ci("submit", fleet.write(user("bob")))), 2, "bob", "prod")

    waiting = ci("submit", files, "--json")
    wait_until(lambda: fleet.client.depth("tfleet.jobs"), "the event to be stored")
    dispatcher.kill()
    wait_until(lambda: "trying again" in waiting.stderr, "a warning")
    fleet.redis.client.flushall()
    fleet.dispatcher(http=listen).wait_for_log("event accepted")
    fleet.tfleet("cancel", "dev")
    assert finish(waiting).result["status"] == "cancelled"
