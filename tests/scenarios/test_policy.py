"""A configured command sees each plan, and can block it."""

from harness.paths import ROOT
from harness.resources import user
from harness.results import applies, assert_nothing_to_do
from harness.specs import prod_user
from scenarios.checks import verdict

CONFTEST = ["conftest", "test", "--no-color", "--parser", "json", "--policy"]


def test_conftest_blocks_only_the_resource_that_breaks_the_policy(fleet):
    fleet.configure(
        policy={"command": [*CONFTEST, str(ROOT / "examples/policy"), "-"]},
        accounts={"prod": {"labels": {"env": "prod"}}},
    )
    fleet.up()
    admin = prod_user("bob", managed_policies=["AdministratorAccess"])

    dry = fleet.client.put(admin, dryrun=True).result()
    real = fleet.client.put(user("ann"), admin, user("cat")).result()

    for result in (dry, real):
        assert verdict(result) == ("blocked", "policy_denied")
        assert "administrators come from a group" in result["message"]
    assert fleet.prod.users() == {"ann", "cat"}
    applies(fleet, user("dan"))
    applies(fleet, user("bob"))
    assert_nothing_to_do(fleet, user("bob"))


def test_a_policy_that_gives_no_answer_blocks_the_plan_whatever_the_flags(sandbox):
    sandbox.configure(policy={"command": ["sleep", "600"], "timeout": "200ms"})

    outcome = sandbox.run(user("ann"), flags=["--approve"])

    assert (outcome.code, verdict(outcome.result)) == (3, ("blocked", "policy_failed"))
    assert "policy.timeout" in outcome.result["message"]
    assert sandbox.prod.users() == set()
    checks = sandbox.tfleet("doctor", "--local", "--json").lines
    assert [check["check"] for check in checks if check["status"] == "failed"] == ["policy"]
