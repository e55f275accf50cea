"""A worker dies between an approval and the end of its apply."""

import pytest

from faults.checks import LOCK, assert_settled, done
from harness.resources import user

MOMENTS = {
    "before planning": ("hold_after", {"action": "PutObject", "key": LOCK}),
    "between two deletions": ("hold_then_drop", {"action": "DeleteUser", "skip": 1}),
}


@pytest.mark.parametrize("moment", MOMENTS)
def test_the_approved_changes_are_still_made_and_each_once(fleet, moment):
    fleet.set_deletion("approve")
    fleet.configure(terraform={"parallelism": 1})
    [victim] = fleet.up()
    fleet.client.put(user("ann"), user("bob"), user("cat")).result()
    sent = fleet.client.put(*(user(name) | {"spec": {"access": []}} for name in ("ann", "bob")))
    plan_id = sent.result()["plan_id"]

    effect, match = MOMENTS[moment]
    with fleet.rule(effect, times=1, **match) as rule:
        assert fleet.tfleet("approve", plan_id).code == 0
        rule.wait()
        victim.kill()
    fleet.worker()

    assert sent.result(final=True)["status"] == "applied"
    assert len(sent.received("result")) == 2
    assert done(fleet, "DeleteUser") == ["ann", "bob"]
    assert_settled(fleet, user("cat"))
