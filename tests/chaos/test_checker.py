"""Each rule is seen to fail, and each of its allowances to be no wider than it says."""

from itertools import count

import pytest

from chaos.checker import check
from chaos.history import Exchange, Found, History, Made, Result
from chaos.workload import Change
from emulator.calls import Call

STATE = "prefix/1/iam.tfstate"
LOCK = f"{STATE}.tflock"


class HistoryBuilder:
    """Builds a history in which each step happens a second after the last."""

    def __init__(self):
        self.history = History(account_names={"1": "prod"})
        self._clock = count(1)

    def send(self, revision, *accounts, touching=None):
        change = Change("ann", revision, accounts)
        exchange = Exchange(change, next(self._clock), [set(touching or accounts)])
        self.history.exchanges[change.id] = exchange
        return exchange

    def answer(self, exchange, account="prod", status="applied", id="first"):
        exchange.results.append(Result(id, account, status, next(self._clock)))

    def write(self, action, key, run=None):
        now = next(self._clock)
        self.history.writes.append(Call("1", "", "", action, "", key, "", run, True, 200, now, now))

    def lose_data(self):
        self.history.losses.append(next(self._clock))

    def end_with(self, *found):
        self.history.cloud, self.history.states = list(found), list(found)

    def broken(self):
        return set(check(self.history))


def ann(revision, account="prod"):
    return Found(account, "ann", revision)


@pytest.fixture
def story():
    """Revision 2 of ann has been applied in prod."""
    story = HistoryBuilder()
    story.answer(story.send(2, "prod"))
    story.end_with(ann(2))
    return story


@pytest.fixture
def applied(story):
    return story.history.exchanges["ann@2"]


def test_a_sound_history_breaks_no_rule(story):
    assert story.broken() == set()


def test_an_event_needs_an_acceptance(story, applied):
    applied.accepted.clear()
    assert story.broken() == {"answered"}


def test_an_event_needs_a_final_result_from_every_stack(story, applied):
    applied.accepted[0].add("dev")
    story.answer(applied, "dev", "waiting")
    assert story.broken() == {"answered"}


@pytest.mark.parametrize("status", ["failed", "cancelled", "blocked", "awaiting_approval"])
def test_an_event_may_not_end_as(story, status):
    late = story.send(1, "prod")
    story.answer(late, status=status)
    assert "succeeded" in story.broken()


def test_a_result_may_be_repeated_only_with_its_id(story, applied):
    story.answer(applied, id="first")
    assert story.broken() == set()
    story.answer(applied, id="second")
    assert story.broken() == {"one_result"}


def test_a_loss_of_data_excuses_a_second_result_only_if_it_came_between(story, applied):
    story.lose_data()
    story.answer(applied, id="second")
    assert story.broken() == set()

    later = story.send(1, "prod")
    story.answer(later, status="superseded")
    story.answer(later, status="superseded", id="second")
    story.lose_data()
    assert story.broken() == {"one_result"}


@pytest.mark.parametrize(
    "cloud",
    [[], [ann(1)], [ann(2), ann(2, "dev")], [ann(2), Found("prod", "stranger", None)]],
    ids=["missing", "stale", "in another account", "unknown"],
)
def test_the_cloud_must_equal_the_highest_revision_even_after_a_loss(story, cloud):
    story.lose_data()
    story.end_with(*cloud)
    assert story.broken() == {"converged"}


def test_a_late_revision_may_linger_only_where_redis_forgot_the_higher_one(story):
    story.answer(story.send(1, "dev"), "dev")
    story.end_with(ann(2), ann(1, "dev"))
    assert story.broken() == {"converged"}
    story.lose_data()
    assert story.broken() == set()


def test_no_loss_excuses_a_user_whose_removal_the_account_confirmed(story):
    story.answer(story.send(3, touching=["prod"]))
    story.lose_data()
    assert story.broken() == {"converged"}


def test_the_state_must_hold_what_the_cloud_holds(story):
    story.history.states = [ann(1)]
    assert story.broken() == {"recorded"}


def test_a_run_may_write_until_a_later_one_has(story):
    for key, run in [(LOCK, "old"), (LOCK, "new"), (STATE, "old"), (STATE, "new")]:
        story.write("PutObject", key, run)
    assert story.broken() == set()
    story.write("PutObject", STATE, "old")
    assert story.broken() == {"fenced"}


def test_a_run_whose_only_write_comes_late_is_caught_by_its_lock(story):
    for key, run in [(LOCK, "old"), (LOCK, "new"), (STATE, "new"), (STATE, "old")]:
        story.write("PutObject", key, run)
    assert story.broken() == {"fenced"}


def test_a_deletion_that_was_asked_for_is_sound(story):
    delete = story.send(3, touching=["prod"])
    story.write("DeleteUser", "ann")
    story.answer(delete)
    story.end_with()
    assert story.broken() == set()


def test_a_deletion_may_not_come_before_its_event(story):
    story.write("DeleteUser", "ann")
    story.answer(story.send(3, touching=["prod"]))
    story.end_with()
    assert story.broken() == {"nothing_deleted"}


def test_a_late_delete_justifies_no_deletion_even_after_a_loss(story):
    story.lose_data()
    story.answer(story.send(1, touching=["prod"]))
    story.write("DeleteUser", "ann")
    assert story.broken() == {"nothing_deleted"}


def test_one_event_justifies_one_deletion(story):
    story.answer(story.send(3, touching=["prod"]))
    story.write("DeleteUser", "ann")
    story.write("DeleteUser", "ann")
    story.end_with()
    assert story.broken() == {"nothing_deleted"}


def test_no_zone_is_ever_deleted(story):
    story.write("DeleteHostedZone", "/2013-04-01/hostedzone/Z1")
    assert story.broken() == {"nothing_deleted"}


def test_two_objects_of_one_name_are_a_duplicate(story):
    story.end_with(ann(2), ann(2))
    assert story.broken() == {"nothing_duplicated"}


def test_an_incident_is_a_breach(story):
    story.history.incidents.append("worker-3 exited by itself")
    assert story.broken() == {"no_incident"}


def test_a_vpc_that_no_state_has_or_that_was_made_twice_is_noticed(story):
    first, second = Made("prod", "network-0", "vpc-1"), Made("prod", "network-0", "vpc-2")
    story.history.made_in_cloud = [first]
    assert story.broken() == {"recorded"}
    story.history.made_in_cloud = story.history.made_in_states = [first, second]
    assert story.broken() == {"nothing_duplicated"}


def test_a_user_may_be_created_only_after_its_pause(story):
    story.write("CreateUser", "ann")
    [call] = story.history.writes
    story.history.resumed["ann"] = call.time
    assert story.broken() == set()
    story.history.resumed["ann"] = call.time + 1
    assert story.broken() == {"stayed_paused"}
