"""Health, runs and plans can be looked up, and say what happened."""

from harness.resources import group, put_event, user
from harness.results import applies
from scenarios.checks import assert_one_sentence


def test_a_stack_stays_failed_or_drifted_until_a_run_has_put_that_right(fleet):
    fleet.up()

    def health():
        return fleet.status()["prod/iam"]["health"]["status"]

    with fleet.rule("deny", action="CreateUser", key="bob"):
        assert fleet.client.put(user("ann"), user("bob")).result()["status"] == "failed"
        assert (fleet.tfleet("retry", "prod/iam").code, health()) == (1, "failed")
    retried = fleet.tfleet("retry", "iam", "--json").result
    assert (retried["status"], health(), fleet.prod.users()) == (
        "applied",
        "healthy",
        {"ann", "bob"},
    )
    run = fleet.client.ask("run.show", run_id=retried["run_id"])
    assert (run["outcome"], run["stack"], run["changes"]["create"]) == ("applied", "iam", 1)

    fleet.prod.iam.tag_user(UserName="ann", Tags=[{"Key": "by", "Value": "hand"}])
    assert fleet.tfleet("reconcile", "prod", "--json").result["status"] == "drifted"
    with fleet.rule("deny", action="GetUser"):
        assert fleet.tfleet("reconcile", "prod", "--json").result["status"] == "failed"
    status = fleet.status()["prod/iam"]
    assert (status["health"]["status"], status["last_check"]["status"]) == ("drifted", "failed")
    assert status["last_run"]["run_id"] == retried["run_id"]

    assert fleet.client.put(user("ann", tags={"by": "hand"})).result()["status"] == "unchanged"
    assert "drifted" not in fleet.tfleet("status").stdout


def test_a_deleted_stack_is_gone_while_its_plan_and_its_log_can_still_be_read(fleet):
    fleet.up()
    sent = fleet.client.put(user("ann"))
    assert sent.result()["status"] == "applied"
    reused = fleet.client.send(put_event(user("bob")) | {"id": sent.event["id"]})
    assert reused.rejected()["reason"] == "conflict"
    for local in ([], ["--local"]):
        assert_one_sentence(fleet.tfleet("delete", "iam_user", "anne", *local), 2, "never managed")

    deletion = fleet.client.delete("iam_user", "ann")
    plan_id = deletion.result()["plan_id"]
    assert fleet.tfleet("approve", plan_id, "--actor", "sre", "--reason", "left").code == 0
    run_id = deletion.result(final=True)["run_id"]

    plan = fleet.tfleet("plan", plan_id, "--json").result
    assert (plan["state"], plan["end"]["run_id"]) == ("applied", run_id)
    assert (plan["approval"]["actor"], plan["approval"]["reason"]) == ("sre", "left")
    assert "delete aws_iam_user.ann" in fleet.tfleet("outcome", run_id).stdout
    assert f"run {run_id}" in fleet.tfleet("logs", "-f", "prod/iam").stdout
    assert (fleet.tfleet("rebuild").code, fleet.status()) == (0, {})
    assert fleet.tfleet("delete", "iam_user", "ann").code == 0


def test_renaming_an_account_deletes_nothing(fleet):
    fleet.set_deletion("allow")
    services = [fleet.dispatcher(), fleet.worker()]
    applies(fleet, group("readers"), user("ann"), user("bob"))
    for service in services:
        service.stop()
    fleet.configure(accounts={"prod": None, "live": fleet.config["accounts"]["prod"]})
    fleet.up()

    assert fleet.client.put(user("ann", "live")).statuses() == {"live/iam": "unchanged"}
    assert fleet.tfleet("rebuild").code == 0
    assert fleet.client.put(user("cat", "live")).result()["changes"]["delete"] == 0

    assert fleet.prod.users() == {"ann", "bob", "cat"}
    assert fleet.calls(action="DeleteGroup") == []
    assert fleet.status().keys() == {"live/iam"}
