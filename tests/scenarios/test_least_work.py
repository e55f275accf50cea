"""A run plans only what changed, unless the state or the cloud may have changed too."""

import json

import pytest

from harness.resources import user
from harness.services import BUCKET
from scenarios.checks import changes

USERS = [user(f"user{number}") for number in range(5)]
NAMES = {resource["name"] for resource in USERS}
TAGGED = user("user0", tags={"team": "dns"})


@pytest.fixture
def loaded(fleet):
    fleet.set_deletion("allow")
    fleet.up()
    assert fleet.client.put(*USERS).result()["status"] == "applied"
    return fleet


def observe(fleet, *resources):
    """The result of a put, and the users that the run asked AWS about."""
    since = fleet.cloud.mark()
    result = fleet.client.put(*resources).result()
    return result, {call.key for call in fleet.calls(since=since, service="iam")}


def test_a_change_to_one_user_touches_no_other(loaded):
    result, touched = observe(loaded, TAGGED)

    assert (changes(result), result["targeted"], touched) == ({"update": 1}, True, {"user0"})
    loaded.assert_converged(TAGGED, *USERS[1:])


def test_a_resubmit_reads_and_repairs_only_its_own_resource(loaded):
    for name in "user0", "user3":
        loaded.prod.iam.delete_user(UserName=name)

    result = loaded.client.put(USERS[0]).result()

    assert (changes(result), result["targeted"]) == ({"create": 1}, False)
    assert loaded.prod.users() == NAMES - {"user3"}
    assert observe(loaded, USERS[1])[1] == {"user1"}
    assert changes(loaded.client.put(USERS[3]).result()) == {"create": 1}
    loaded.assert_converged(*USERS)


def test_a_state_that_someone_else_wrote_is_read_in_full(loaded):
    state = loaded.state(loaded.prod, "iam")
    state["serial"] += 1
    del state["resources"][-1]
    loaded.prod.iam.delete_user(UserName="user4")
    loaded.s3.put_object(Bucket=BUCKET, Key=loaded.key(loaded.prod, "iam"), Body=json.dumps(state))

    result, touched = observe(loaded, TAGGED)

    assert (result["targeted"], touched) == (False, NAMES)
    loaded.assert_converged(TAGGED, *USERS[1:])


def test_init_is_not_repeated_and_an_empty_plan_is_not_applied(fleet):
    log = fleet.folder / "commands"
    fleet.configure(terraform={"binary": fleet.wrap_terraform(f'echo "$1" >> "{log}"')})
    fleet.up()
    fleet.client.put(user("ann")).result()

    def commands_for(resource):
        log.write_text("")
        fleet.client.put(resource).result()
        return [command for command in log.read_text().split() if command != "show"]

    assert commands_for(user("bob", "dev")) == ["plan", "apply"]
    assert commands_for(user("bob", "dev")) == ["plan"]


def test_a_burst_collapses_into_one_further_run_and_every_event_is_answered(fleet):
    fleet.up()
    versions = [user("ann", tags={"version": str(n)}, revision=n) for n in range(1, 101)]

    with fleet.rule("hold_before", action="CreateUser") as rule:
        burst = [fleet.client.put(versions[0])]
        rule.wait()
        burst += [fleet.client.put(version) for version in versions[1:]]
        for sent in burst:
            sent.accepted()

    assert len({sent.result()["run_id"] for sent in burst}) == 2
    assert fleet.prod.tags("ann") == {"version": "100"}
    fleet.assert_converged(versions[-1])


def test_a_change_for_one_account_costs_a_users_other_accounts_nothing(loaded):
    loaded.client.put(user("user0", "prod", "dev")).results()
    since = loaded.cloud.mark()

    sent = loaded.client.put(user("user0", "prod", {"account": "dev", "expires": "2999-01-01"}))

    assert sent.statuses() == {"prod/iam": "unchanged", "dev/iam": "unchanged"}
    assert loaded.calls(since=since, service="iam") == []
