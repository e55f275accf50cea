"""Logs and the history, while a run goes on and after Redis has lost everything."""

from harness.resources import user
from harness.sandbox import finish
from harness.waiting import wait_until
from scenarios.checks import assert_one_sentence


def test_a_run_can_be_followed_live_and_read_again_with_its_history_when_redis_is_empty(fleet):
    fleet.configure(worker={"upkeep": "250ms"})
    fleet.up()
    with fleet.rule("hold_before", action="CreateUser", times=1) as rule:
        submit = fleet.start("submit", fleet.write(user("ann")), "--json", "--actor", "ci")
        rule.wait()
        follower = fleet.start("logs", "-f", "prod/iam")
        follower.wait_until(lambda: "ann: Creating" in follower.stdout, "it showed the apply")
        assert "applied" not in follower.stdout

    followed, run = finish(follower), finish(submit).result["run_id"]
    assert (followed.code, followed.stdout.splitlines()[-1][22:]) == (0, "applied: 1 create")
    deletion = fleet.client.delete("iam_user", "ann")
    plan_id = deletion.result()["plan_id"]
    fleet.tfleet("reject", plan_id, "--reason", "still here", env={"USER": "sre"})
    assert deletion.result(final=True)["reason"] == "plan_rejected"
    redis = fleet.redis.client
    wait_until(lambda: not redis.xlen("tfleet:1:history"), "the history to be in the bucket")
    redis.flushall()

    assert fleet.tfleet("logs", run).stdout == followed.stdout
    page = fleet.client.ask("log.read", of=run, skip=1)
    assert (len(page["lines"]), page["live"]) == (len(followed.stdout.splitlines()) - 1, False)
    assert_one_sentence(fleet.tfleet("logs", "no-such-run"), 2, "no log")

    entries = fleet.client.ask("history.read", scope="prod/iam")["entries"]
    assert entries == fleet.tfleet("history", "--json", "--since", "1h").lines
    assert [(it["actor"], it["action"], it["resources"]) for it in entries] == [
        (actor, action, ["iam_user/ann"])
        for actor, action in [
            ("ci", "put"),
            ("tfleet", "run"),
            ("tests", "delete"),
            ("sre", "reject"),
        ]
    ]
    assert (entries[1]["run_id"], entries[3]["plan_id"]) == (run, plan_id)
    assert "still here" in fleet.tfleet("history", "-n", "1").stdout
    assert fleet.history("dev") == []
