"""An event becomes an apply and a reply."""

import sys

from harness.paths import ROOT
from harness.resources import user
from harness.sandbox import finish
from scenarios.checks import changes, verdict


def test_the_example_client_fans_a_user_out_and_cannot_remove_it_unapproved(fleet):
    fleet.add_accounts("sandpit")
    fleet.up(workers=2)

    def publish(*accounts):
        example = [sys.executable, ROOT / "examples/publish_user.py", fleet.broker_urls[0]]
        output = finish(fleet.spawn("example", [*example, "deploy-bot", *accounts])).stdout
        return dict(line.split()[:2] for line in output.splitlines())

    def holders():
        return {name for name, account in fleet.accounts.items() if "deploy-bot" in account.users()}

    replies = publish("prod", "staging", "dev")

    assert replies.pop("accepted")
    assert replies == {"prod": "applied", "staging": "applied", "dev": "applied"}
    assert holders() == {"prod", "staging", "dev"}
    fleet.assert_converged(user("deploy-bot", "prod", "staging", "dev"))

    replies = publish("prod", "staging")

    assert replies.pop("accepted")
    assert replies == {"prod": "unchanged", "staging": "unchanged", "dev": "awaiting_approval"}
    assert holders() == {"prod", "staging", "dev"}


def test_submit_exits_with_the_first_status_that_fits(fleet):
    fleet.up()
    assert fleet.submit(user("ann", "prod", "dev")).code == 0
    assert fleet.submit(user("ann", "prod")).code == 3
    fleet.rule("deny", fleet.staging, action="CreateUser")

    outcome = fleet.submit(user("ann", "staging"))

    assert outcome.statuses["prod/iam"] == "awaiting_approval"
    assert (outcome.statuses["staging/iam"], outcome.code) == ("failed", 1)


def test_work_waits_for_a_worker_and_status_follows_it(fleet):
    fleet.dispatcher()

    assert fleet.submit(user("ann"), flags=["--no-wait"]).code == 0
    results = fleet.client.subscribe()
    fleet.client.wait_until(lambda: fleet.client.depth("tfleet.jobs"), "a job")
    assert fleet.status()["prod/iam"]["phase"] == "queued"

    with fleet.rule("hold_before", action="CreateUser") as rule:
        fleet.worker()
        rule.wait()
        assert fleet.status()["prod/iam"]["phase"] == "running"

    fleet.client.wait_until(lambda: results, "the result")
    stack = fleet.status()["prod/iam"]
    assert (stack["phase"], stack["result"]["status"]) == ("idle", "applied")
    fleet.assert_converged(user("ann"))


def test_a_dry_run_is_planned_over_the_stored_state_and_leaves_no_trace(fleet):
    fleet.up()
    fleet.client.put(user("ann")).result()
    generation = fleet.status()["prod/iam"]["generation"]

    planned = fleet.submit(user("bob"), flags=["--dry-run"])

    assert (planned.result["status"], changes(planned.result)) == ("planned", {"create": 1})
    assert fleet.status()["prod/iam"]["generation"] == generation
    assert fleet.client.put(user("ann")).result()["status"] == "unchanged"
    assert fleet.prod.users() == {"ann"}


def test_a_lower_revision_is_skipped_and_an_equal_one_must_not_differ(fleet):
    fleet.up()
    newest = user("ann", tags={"version": "new"}, revision=7)
    fleet.client.put(newest).result()

    lower = fleet.client.put(user("ann", tags={"version": "old"}, revision=6))
    equal = fleet.client.put(user("ann", tags={"version": "other"}, revision=7))

    assert verdict(lower.result()) == ("superseded", "newer_version_known")
    assert "revision" in equal.rejected()["errors"][0]["message"]
    assert fleet.prod.tags("ann") == {"version": "new"}
    fleet.assert_converged(newest)


def test_a_transient_failure_is_retried(fleet):
    fleet.configure(worker={"retry_initial": "50ms"}, terraform={"aws_max_retries": 1})
    fleet.up()

    with fleet.rule("throttle", fleet.prod, action="CreateUser"):
        sent = fleet.client.put(user("ann"))
        fleet.client.wait_until(lambda: len(fleet.logs("run started")) > 1, "a second attempt")

    assert sent.result()["status"] == "applied"
    assert sent.result()["attempts"] > 1
    fleet.assert_converged(user("ann"))


def test_a_lasting_failure_is_not_retried(fleet):
    fleet.configure(worker={"retry_initial": "50ms"})
    fleet.up()
    denial = fleet.rule("deny", fleet.prod, action="CreateUser")

    result = fleet.client.put(user("ann")).result()

    assert (verdict(result), result["attempts"]) == (("failed", "terraform_failed"), 1)
    assert "AccessDenied" in result["message"]
    assert len(denial.caught()) == 1


def test_a_worker_refuses_credentials_of_another_account(fleet):
    fleet.dispatcher()
    fleet.worker(
        accounts={"prod": {"assume_role": None}}, env=fleet.cloud.environment(fleet.dev.id)
    )

    assert verdict(fleet.client.put(user("ann")).result()) == ("failed", "wrong_account")
    assert fleet.calls(service="iam") == []


def test_services_are_ready_and_stop_cleanly(fleet):
    for service in (fleet.dispatcher(), fleet.worker()):
        assert (fleet.probe(service, "/healthz"), fleet.probe(service, "/readyz")) == (200, 200)
        assert service.stop() == 0
