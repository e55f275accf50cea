"""Providers stay running between runs, within bounds."""

import uuid

from harness.process import alive
from harness.resources import user
from harness.waiting import wait_until


def change(fleet, worker, account):
    """Makes some change in the account, and returns the providers that the run started."""
    before = worker.providers()
    assert fleet.client.put(user(uuid.uuid4().hex, account)).result()["status"] == "applied"
    return worker.providers() - before


def wait_for_end(processes):
    assert processes
    wait_until(lambda: not any(map(alive, processes)), f"the end of {processes}")


def test_one_provider_serves_the_next_runs_of_any_account_in_its_region(fleet):
    [worker] = fleet.up()

    assert change(fleet, worker, "prod")
    assert not any(change(fleet, worker, it) for it in ("prod", "dev", "prod"))

    for account, count in ((fleet.prod, 3), (fleet.dev, 1)):
        resources = fleet.state(account, "iam")["resources"]
        arns = [it["instances"][0]["attributes"]["arn"] for it in resources]
        assert [arn.split(":")[4] for arn in arns] == [account.id] * count
        assert len(account.users()) == count


def test_a_full_pool_ends_the_least_recently_used_provider(fleet):
    fleet.add_accounts("us", region="us-west-2")
    fleet.add_accounts("asia", region="ap-south-1")
    fleet.configure(terraform={"pool_size": 2})
    [worker] = fleet.up()
    prod = change(fleet, worker, "prod")
    us = change(fleet, worker, "us")
    change(fleet, worker, "prod")

    asia = change(fleet, worker, "asia")

    wait_for_end(us)
    assert worker.providers() == prod | asia
    assert len(prod | asia) == 2


def test_an_idle_provider_is_ended(fleet):
    fleet.configure(terraform={"pool_idle": "1s"}, worker={"upkeep": "200ms"})
    [worker] = fleet.up()

    change(fleet, worker, "prod")

    wait_until(lambda: not worker.providers(), "the idle provider to end")
    change(fleet, worker, "prod")
    assert len(fleet.prod.users()) == 2


def test_a_provider_is_replaced_after_its_maximum_number_of_runs(fleet):
    fleet.configure(terraform={"pool_max_runs": 2})
    [worker] = fleet.up()
    first = change(fleet, worker, "prod")

    change(fleet, worker, "prod")
    change(fleet, worker, "prod")

    wait_for_end(first)
    assert worker.providers()


def test_a_provider_that_died_while_idle_costs_no_attempt(fleet):
    [worker] = fleet.up()
    providers = change(fleet, worker, "prod")
    for provider in providers:
        provider.kill()
    wait_for_end(providers)

    result = fleet.client.put(user("ann")).result()

    assert (result["status"], result["attempts"]) == ("applied", 1)
    fleet.assert_converged(user("ann"))


def test_a_provider_that_dies_in_mid_run_does_not_lose_the_job(fleet):
    fleet.configure(worker={"retry_initial": "50ms"})
    [worker] = fleet.up()

    with fleet.rule("hold_then_drop", action="CreateUser", times=1) as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        for provider in worker.providers():
            provider.kill()

    assert sent.result()["status"] == "applied"
    assert fleet.prod.users() == {"ann"}
    fleet.assert_converged(user("ann"))


def test_neither_busy_nor_idle_children_outlive_a_killed_worker(fleet):
    fleet.add_accounts("us", region="us-west-2")
    [worker] = fleet.up()
    change(fleet, worker, "us")

    with fleet.rule("hold_before", action="CreateUser") as rule:
        fleet.client.put(user("ann"))
        rule.wait()
        assert len(worker.providers()) >= 2
        children = worker.descendants()

        worker.kill()

        wait_for_end(children)


def test_run_leaves_no_provider_behind(sandbox):
    with sandbox.rule("hold_before", action="CreateUser") as rule:
        run = sandbox.start("run", sandbox.write(user("ann")))
        rule.wait()
        providers = run.providers()

    assert run.wait() == 0
    wait_for_end(providers)
