"""tfleet and a person with plain tofu keep each other out."""

import pytest

from faults.checks import LOCK, assert_settled, lock_of, succeeds
from faults.settings import LEASE_SECONDS
from harness.plain import Plain
from harness.resources import user

pytestmark = pytest.mark.slow


@pytest.fixture
def person(fleet):
    # Longer than a lease, after which a dead run's lock would have been cleared.
    fleet.configure(worker={"lock_patience": f"{2 * LEASE_SECONDS}s"})
    fleet.up()
    succeeds(fleet.client.put(user("ann")))
    person = Plain(fleet, fleet.prod, "iam", fleet.render(user("ann"))["prod/iam"])
    person.init()
    return person


def test_a_run_waits_for_a_persons_lock_and_says_whose_it_is(fleet, person):
    with fleet.rule("hold_after", fleet.prod, action="PutObject", key=LOCK) as rule:
        plan = person.start("plan")
        rule.wait()
        lock = lock_of(fleet)

        sent = fleet.client.put(user("bob"))
        waiting = sent.result()

        assert (waiting["status"], waiting["reason"]) == ("waiting", "state_locked")
        assert lock["Who"] in waiting["message"]
        assert lock["Who"] in fleet.status()["prod/iam"]["note"]
        assert lock_of(fleet) == lock
        assert fleet.prod.users() == {"ann"}

    assert plan.wait() == 0, plan.report()
    assert succeeds(sent)["attempts"] == 1
    assert_settled(fleet, user("ann"), user("bob"))


def test_plain_tofu_cannot_take_the_lock_during_a_run(fleet, person):
    with fleet.rule("hold_before", action="CreateUser") as rule:
        sent = fleet.client.put(user("bob"))
        rule.wait()
        refused = person.run("apply", "-auto-approve")

    assert refused.code == 1
    assert "Error acquiring the state lock" in refused.stderr
    assert succeeds(sent)["run_id"] in refused.stderr
    assert_settled(fleet, user("ann"), user("bob"))
