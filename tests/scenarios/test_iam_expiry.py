"""Access is removed when it expires, with no event and no approval."""

import re
from datetime import UTC, datetime

import pytest
import yaml

from harness.expiry import Expiry, from_now
from harness.paths import ROOT
from harness.resources import user
from harness.results import actions, applies, assert_nothing_to_do
from harness.specs import DOCUMENT, prod_user
from harness.waiting import wait_until
from scenarios.checks import verdict

EXAMPLE = ROOT / "examples/on-call.yaml"


def expiring(fleet, *flags):
    stacks = fleet.tfleet("status", "--json", *flags).lines
    return [item for stack in stacks for item in stack["expiring"]]


def test_the_example_team_loses_a_group_and_a_user_when_they_expire(fleet):
    def ending(moment):
        return yaml.safe_load_all(re.sub(r"2099-[\dT:+-]+", f'"{moment}"', EXAMPLE.read_text()))

    fleet.up()

    outcome = fleet.tfleet("submit", EXAMPLE, "--json")

    assert outcome.statuses == {"prod/iam": "applied", "staging/iam": "applied"}
    assert fleet.prod.grants("on-call-engineer") == {"ViewOnlyAccess", "responders"}
    assert fleet.staging.grants("external-auditor") == {"SecurityAudit"}
    assert expiring(fleet) == []
    engineer, auditor = sorted(expiring(fleet, "--expiring", "36500d"), key=lambda item: item["at"])
    assert datetime.fromisoformat(engineer["at"]) == datetime(2099, 1, 8, 8, tzinfo=UTC)
    assert datetime.fromisoformat(auditor["at"]) == datetime(2099, 2, 1, tzinfo=UTC)
    assert "on-call-engineer" in engineer["resource"]
    assert "responders" in engineer["what"]

    fleet.client.put(*ending(from_now(days=13))).results()
    assert "external-auditor" in fleet.tfleet("status").stdout
    expiry = Expiry.soon(fleet.client, lambda moment: fleet.client.put(*ending(moment)).results())

    prod, staging = expiry.result("prod"), expiry.result("staging")
    assert (prod["status"], staging["status"]) == ("applied", "applied")
    assert actions(prod) == {
        "aws_iam_user_group_membership.on-call-engineer_IN_responders": "delete"
    }
    assert fleet.prod.grants("on-call-engineer") == {"ViewOnlyAccess"}
    assert (fleet.staging.users(), expiring(fleet)) == (set(), [])
    assert_nothing_to_do(fleet, *ending(expiry.moment))


def test_an_expiry_approves_only_its_own_deletions_and_none_under_deny(fleet):
    def ann(moment, *policies):
        inline = [{"name": "brief", "document": DOCUMENT, "expires": moment}]
        return prod_user("ann", policies=inline, managed_policies=list(policies))

    def cat(moment):
        return user("cat", {"account": "dev", "expires": moment})

    fleet.configure(accounts={"dev": {"deletion": "deny"}})
    fleet.up()
    later = from_now(days=1)
    fleet.client.put(ann(later, "SecurityAudit"), user("bob"), cat(later)).results()
    assert fleet.client.delete("iam_user", "bob").result()["status"] == "awaiting_approval"

    def expire(moment):
        fleet.client.put(ann(moment, "SecurityAudit"), cat(moment)).results()

    expiry = Expiry.soon(fleet.client, expire)

    assert verdict(expiry.result("dev")) == ("blocked", "deletion_denied")
    assert actions(expiry.result())["aws_iam_user_policy.ann_HAS_brief"] == "delete"
    assert (fleet.prod.users(), fleet.dev.users()) == ({"ann", "bob"}, {"cat"})
    assert fleet.prod.grants("ann") == {"SecurityAudit"}

    # An expiry does not approve deleting another grant of the same user.
    assert fleet.client.put(ann(expiry.moment)).result()["status"] == "awaiting_approval"
    assert fleet.prod.grants("ann") == {"SecurityAudit"}


@pytest.mark.parametrize("redis", ["kept", "emptied"])
def test_what_expired_while_the_fleet_was_down_is_removed_when_it_starts(fleet, redis):
    services = [fleet.dispatcher(), fleet.worker()]
    applies(fleet, user("ann"), user("bob"))

    def expire_and_go_down(moment):
        if not services:
            services.extend([fleet.dispatcher(), fleet.worker()])
        fleet.client.put(prod_user("ann", expires=moment)).result()
        while services:
            services.pop().stop()

    expiry = Expiry.soon(fleet.client, expire_and_go_down)
    if redis == "emptied":
        fleet.redis.client.flushall()
    wait_until(expiry.has_come, "the expiry")
    assert fleet.prod.users() == {"ann", "bob"}
    fleet.up()

    assert actions(expiry.result()) == {"aws_iam_user.ann": "delete"}
    assert fleet.prod.users() == {"bob"}
    assert_nothing_to_do(fleet, prod_user("ann", expires=expiry.moment), user("bob"))


def test_run_removes_what_expired_before_it_was_declared_only_once_that_is_approved(sandbox):
    def bob(moment):
        return prod_user("bob", managed_policies=[{"name": "SecurityAudit", "expires": moment}])

    assert sandbox.run(user("ann"), bob("2099-01-01")).code == 0
    past = [prod_user("ann", expires="2020-01-01"), bob("2020-01-01")]

    assert sandbox.run(*past).result["reason"] == "deletion_needs_approval"
    assert sandbox.run(*past, flags=["--approve"]).code == 0

    assert (sandbox.prod.users(), sandbox.prod.grants("bob")) == ({"bob"}, set())
    sandbox.assert_converged(*past)
