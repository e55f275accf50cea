"""A seed gives the same events and faults every time, and they cover what they should."""

from chaos.schedule import WEIGHTS, faults
from chaos.workload import changes


def test_a_seed_fixes_the_events_and_the_faults():
    assert changes(1, 100) == changes(1, 100) != changes(2, 100)
    assert faults(1, 100) == faults(1, 100) != faults(2, 100)


def test_a_hundred_faults_include_every_kind():
    assert {fault.inject for fault in faults(1, 100)} == set(WEIGHTS)


def test_some_events_are_overtaken_by_a_higher_revision():
    sent = changes(1, 1000)
    revisions = [change.revision for change in sent if change.name == "user-0"]
    assert len({change.id for change in sent}) == 1000
    assert revisions != sorted(revisions)
