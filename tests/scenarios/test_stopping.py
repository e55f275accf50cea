"""Cancelling, pausing and freezing."""

from datetime import UTC, datetime, timedelta

from faults.checks import lock_of, names_in
from harness.resources import put_event, user
from harness.results import actions, applies, assert_nothing_to_do
from harness.waiting import wait_until
from scenarios.checks import assert_one_sentence, verdict

CANCELLED = ("cancelled", "cancelled_on_request")


def freeze(fleet, lasting, **selection):
    now = datetime.now(UTC)
    window = {"name": "release", "from": now - timedelta(1), "until": now + lasting}
    fleet.configure(freezes=[window | selection])


def test_a_cancelled_apply_saves_its_state_says_what_it_did_and_stays_cancelled(fleet):
    fleet.configure(terraform={"parallelism": 1})
    fleet.up()
    wanted = [user(name) for name in ("ann", "bob", "cat")]

    with fleet.rule("hold_then_drop", action="CreateUser", skip=1, times=1) as rule:
        sent = fleet.client.put(*wanted)
        rule.wait()
        outcome = fleet.tfleet("cancel", "prod/iam", "--actor", "sre", "--reason", "wrong file")
        assert outcome.stdout == "interrupting prod/iam\n"
        result = sent.result()

    [created] = fleet.prod.users()
    assert (verdict(result), result["message"]) == (CANCELLED, "cancelled by sre: wrong file")
    assert actions(result) == {f"aws_iam_user.{created}": "create"}
    others = {f"aws_iam_user.{name}" for name in {"ann", "bob", "cat"} - {created}}
    assert {it["address"] for it in result["unconfirmed"]} == others
    assert (names_in(fleet.state(fleet.prod, "iam")), lock_of(fleet)) == ([created], None)
    assert verdict(fleet.status()["prod/iam"]["result"]) == CANCELLED

    # Neither another event, nor a repair, nor the loss of the ledger starts it again.
    fleet.redis.client.flushall()
    applies(fleet, user("dan"))
    fleet.client.command("stack.reconcile", scope="prod", repair=True).result()
    assert fleet.prod.users() == {created, "dan"}

    applies(fleet, *wanted)
    assert_nothing_to_do(fleet, *wanted)


def test_a_queued_job_is_cancelled_with_no_worker_and_the_older_version_stays_active(fleet):
    [worker] = fleet.up()
    old = user("ann", tags={"v": "1"})
    applies(fleet, old)
    worker.stop()
    sent = fleet.client.put(user("ann", tags={"v": "2"}), user("bob"))
    sent.accepted()

    assert_one_sentence(fleet.tfleet("cancel"), 2, "--all")
    assert fleet.client.ask("stack.cancel", scope="*")["stacks"][0]["running"] is False

    assert verdict(sent.result()) == CANCELLED
    assert_one_sentence(fleet.tfleet("cancel", "--all"), 2, "nothing is queued")
    fleet.worker()
    fleet.prod.iam.untag_user(UserName="ann", TagKeys=["v"])
    assert fleet.tfleet("reconcile", "prod", "--repair").code == 0
    assert (fleet.prod.users(), fleet.prod.tags("ann")) == ({"ann"}, {"v": "1"})
    assert_nothing_to_do(fleet, old)


def test_a_run_that_is_cancelled_after_its_worker_died_is_cleared_up_and_not_tried_again(fleet):
    fleet.configure(worker={"lease": "4s"})
    [victim] = fleet.up()
    with fleet.rule("hold_then_drop", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        victim.kill()

    assert fleet.tfleet("cancel", "prod").code == 0
    fleet.worker()

    assert verdict(sent.result()) == CANCELLED
    wait_until(lambda: fleet.status()["prod/iam"]["phase"] == "idle", "the stack to be idle")
    assert lock_of(fleet) is None
    applies(fleet, user("bob"))
    assert fleet.prod.users() == {"bob"}


def test_paused_work_says_so_and_runs_once_every_pause_over_it_has_ended(fleet):
    fleet.up()
    assert fleet.tfleet("pause", "prod", "--actor", "sre", "--reason", "incident").code == 0
    assert_one_sentence(fleet.tfleet("pause", "prod"), 2, "already paused")

    sent = fleet.client.put(user("ann", "prod", "dev"))

    assert sent.statuses() == {"prod/iam": "waiting", "dev/iam": "applied"}
    assert sent.results()["prod/iam"]["message"] == "prod is paused by sre: incident"
    assert fleet.status()["prod/iam"]["paused"]["reason"] == "incident"
    assert fleet.client.put(user("bob"), dryrun=True).result()["status"] == "planned"
    assert_one_sentence(fleet.tfleet("resume", "prod/iam"), 2, "it is prod that is paused")

    fleet.tfleet("pause", "--all")
    assert "--all" in fleet.tfleet("resume", "prod").stderr
    check = fleet.client.command("stack.reconcile", scope="dev/iam")
    assert verdict(check.result()) == ("waiting", "paused")
    assert fleet.prod.users() == set()

    fleet.tfleet("resume", "--all")
    assert sent.statuses(final=True)["prod/iam"] == "applied"
    assert check.result(final=True)["status"] == "unchanged"
    assert_nothing_to_do(fleet, user("ann", "prod", "dev"))


def test_a_freeze_holds_changes_until_an_override_which_the_history_records(fleet):
    freeze(fleet, timedelta(1), accounts=["prod", "staging"])
    fleet.up()
    client = fleet.client

    sent = client.put(user("ann", "prod", "dev"))

    assert sent.statuses() == {"prod/iam": "waiting", "dev/iam": "applied"}
    assert fleet.status()["prod/iam"]["frozen"]
    assert 'the freeze "release" lasts until' in fleet.tfleet("status", "prod").stdout

    urgent = client.send(put_event(user("bob")) | {"actor": "bot", "overridefreeze": "outage"})
    assert (urgent.result()["status"], fleet.prod.users()) == ("applied", {"bob"})

    assert fleet.tfleet("override", "prod").code == 2
    assert fleet.tfleet("override", "prod", "--actor", "sre", "--reason", "agreed").code == 0
    assert sent.statuses(final=True)["prod/iam"] == "applied"
    assert verdict(client.put(user("cat")).result()) == ("waiting", "frozen")

    local = user("dan", "staging")
    assert verdict(fleet.run(local).result) == ("waiting", "frozen")
    assert fleet.run(local, flags=["--override-freeze", "by hand", "--actor", "laptop"]).code == 0
    entries = fleet.tfleet("history", "--json").lines
    overrides = [(e["actor"], e["detail"]) for e in entries if e["action"] == "override_freeze"]
    assert overrides == [("bot", "outage"), ("sre", "agreed"), ("laptop", "by hand")]


def test_what_a_freeze_held_runs_by_itself_afterwards(fleet):
    fleet.dispatcher()
    # However slowly a worker starts, one of these finds its freeze still active.
    for seconds in (5, 20, 80):
        freeze(fleet, timedelta(seconds=seconds))
        worker, wanted = fleet.worker(), user(f"after-{seconds}")
        sent = fleet.client.put(wanted)
        if sent.result()["status"] == "waiting":
            break
        worker.stop()

    assert verdict(sent.result()) == ("waiting", "frozen")
    assert sent.result(final=True)["status"] == "applied"
    assert not fleet.status()["prod/iam"]["frozen"]
    assert_nothing_to_do(fleet, wanted)
