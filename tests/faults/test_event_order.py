"""Events come twice, late or out of order."""

from faults.checks import assert_settled, done, succeeds
from harness.resources import user


def ann(revision, *accounts):
    return user("ann", *accounts, tags={"revision": str(revision)}, revision=revision)


def test_the_highest_revision_wins_in_any_order(fleet):
    fleet.up()
    sent = {revision: fleet.client.put(ann(revision)) for revision in (2, 5, 1, 4, 3)}

    succeeds(sent[5])
    assert {sent[late].result()["status"] for late in (1, 4, 3)} == {"superseded"}
    assert_settled(fleet, ann(5))


def test_a_late_put_does_not_undo_a_delete(fleet):
    fleet.up()
    succeeds(fleet.client.put(ann(1), user("bob")))
    succeeds(fleet.client.delete("iam_user", "ann", revision=3))

    assert fleet.client.put(ann(2)).result()["status"] == "superseded"
    assert_settled(fleet, user("bob"))


def test_a_late_event_neither_deletes_nor_moves_a_user(fleet):
    fleet.up()
    succeeds(fleet.client.put(ann(3)))

    for late in (
        fleet.client.delete("iam_user", "ann", revision=2),
        fleet.client.put(ann(1, "dev")),
    ):
        assert set(late.statuses().values()) == {"superseded"}
    assert (done(fleet, "DeleteUser"), fleet.dev.users()) == ([], set())
    assert_settled(fleet, ann(3))


def test_a_repeat_gets_the_same_replies_and_no_run(fleet):
    fleet.up()
    client = fleet.client
    with fleet.rule("hold_before", action="CreateUser") as rule:
        first = client.put(user("ann", tags={"team": "dns"}))
        rule.wait()
        during = client.send(first.event)
        during.accepted()
    succeeds(first)
    # With no revisions, a repeat that was run would undo this.
    succeeds(client.put(user("ann", tags={"team": "iam"})))
    after = client.send(first.event)

    def reply_ids(sent):
        sent.result()
        return {reply["id"] for reply in client.replies[sent.correlation_id]}

    assert reply_ids(first) == reply_ids(during) == reply_ids(after)
    assert len(fleet.logs("run started")) == 2
    assert_settled(fleet, user("ann", tags={"team": "iam"}))
