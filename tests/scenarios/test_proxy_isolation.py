"""A provider process serves one account at a time, and one run cannot disturb another."""

import signal
import stat
from pathlib import Path

import pytest

from harness.process import alive
from harness.resources import user, zone
from harness.waiting import wait_until


@pytest.mark.slow
@pytest.mark.parametrize("binary", ["tofu", "terraform"])
def test_interleaved_runs_land_in_their_own_account_and_region_with_a_small_pool(fleet, binary):
    accounts = {
        **dict.fromkeys(fleet.add_accounts("eu1", "eu2", "eu3", region="eu-west-2"), "eu-west-2"),
        **dict.fromkeys(fleet.add_accounts("us1", "us2", "us3", region="us-west-2"), "us-west-2"),
    }
    fleet.configure(terraform={"binary": binary, "pool_size": 3}, worker={"concurrency": 3})
    fleet.up()

    resources = []
    for wave, order in (("first", list(accounts)), ("second", list(reversed(accounts)))):
        users = [user(f"{wave}-in-{account.name}", account.name) for account in order]
        sent = [fleet.client.put(resource) for resource in users]
        assert [event.result()["status"] for event in sent] == ["applied"] * len(accounts)
        resources += users

    for account, region in accounts.items():
        assert account.users() == {f"first-in-{account.name}", f"second-in-{account.name}"}
        # IAM is global, so the region shows only in the provider's calls to STS.
        assert {call.region for call in fleet.calls(account, service="sts")} == {region}
    assert len(fleet.calls(action="CreateUser")) == len(resources)
    fleet.assert_converged(*resources)


@pytest.mark.slow
def test_interrupting_one_run_cancels_no_call_of_another_in_the_same_account(fleet):
    fleet.configure(terraform={"route53_batches": False})
    [worker] = fleet.up()

    with fleet.rule("hold_after", action="CreateUser") as bystander:
        sent = fleet.client.put(user("ann"))
        bystander.wait()
        bystanders = worker.named("tofu")

        with fleet.rule("hold_before", action="CreateHostedZone") as victim:
            fleet.client.put(zone("example.org"))
            victim.wait()
            [tofu] = worker.named("tofu") - bystanders
            tofu.send_signal(signal.SIGINT)
        wait_until(lambda: not alive(tofu), "the interrupted run to end")

    assert (sent.result()["status"], sent.result()["attempts"]) == ("applied", 1)
    fleet.assert_converged(user("ann"))


def test_credentials_that_expire_during_a_run_are_renewed(fleet):
    fleet.cloud.control("shorten-sessions", account=fleet.prod.id, seconds=6)
    fleet.configure(worker={"renew_before": "4s"})
    fleet.up()

    with fleet.rule("hold_after", action="CreateUser") as rule:
        sent = fleet.client.put(user("ann"))
        first_key = rule.wait().access_key
        wait_until(lambda: fleet.cloud.expired(first_key), "the role session to expire")

    assert (sent.result()["status"], sent.result()["attempts"]) == ("applied", 1)
    assert fleet.calls(action="GetUser")[-1].access_key != first_key
    fleet.assert_converged(user("ann"))


def test_a_provider_keeps_no_credentials_from_one_call_to_the_next(fleet):
    """So whatever else it remembers of an account, it cannot act there in another account's run."""
    fleet.configure(worker={"max_attempts": 1})
    [worker] = fleet.up()

    with fleet.rule("hold_after", action="CreateUser") as rule:
        sent = fleet.client.put(user("ann"))
        rule.wait()
        [provider] = worker.providers()
        token = Path(provider.environ()["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"])
        assert private(token.parent)
        token.write_text("")
        since = fleet.cloud.mark()

    assert sent.result()["status"] == "failed"
    assert fleet.calls(fleet.prod, since, service="iam") == []


def test_sockets_are_out_of_other_users_reach(fleet):
    [worker] = fleet.up()

    with fleet.rule("hold_before", action="CreateUser") as rule:
        fleet.client.put(user("ann"))
        rule.wait()
        [provider, *_] = worker.providers()
        owners = [provider, *(p for p in provider.parents() if p.pid == worker.pid)]
        sockets = {c.laddr for p in owners for c in p.net_connections("unix") if c.laddr}

        assert len(sockets) >= 2, "expected the proxy's and the provider's"
        for socket in sockets:
            assert any(private(folder) for folder in Path(socket).parents[:2]), socket


def private(path):
    return not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
