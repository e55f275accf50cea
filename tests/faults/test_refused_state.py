"""The bucket refuses the state of an apply that has already changed the cloud."""

import stat

import pytest

from faults.backup import Backup
from faults.checks import STATE, assert_settled, done, names_in, succeeds
from harness.resources import user
from harness.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def own_disk(fleet, services):
    """It shares the cache, since filling one is slow and not what is tested here."""
    for data_dir in (services.data_dir, fleet.folder / "data"):
        data_dir.mkdir(0o700, exist_ok=True)
    (services.data_dir / "cache").mkdir(0o700, exist_ok=True)
    (fleet.folder / "data/cache").symlink_to(services.data_dir / "cache")
    return {"data_dir": str(fleet.folder / "data")}


def unsaved(fleet):
    return [path for path in (fleet.folder / "data/unsaved").rglob("*") if path.is_file()]


def test_refused_state_is_kept_privately_and_pushed_when_the_bucket_is_back(fleet, own_disk):
    fleet.dispatcher()
    keeper = fleet.worker(worker=own_disk)
    succeeds(fleet.client.put(user("ann")))

    with fleet.rule("unavailable", action="PutObject", key=STATE):
        sent = fleet.client.put(user("bob"))
        keeper.wait_for_log("state kept locally")
        assert {stat.S_IMODE(path.stat().st_mode) for path in unsaved(fleet)} == {0o600}
        assert names_in(fleet.state(fleet.prod, "iam")) == ["ann"]

    assert succeeds(sent)["changes"]["import"] == 0
    assert done(fleet, "CreateUser") == ["ann", "bob"]
    assert_settled(fleet, user("ann"), user("bob"))
    wait_until(lambda: not unsaved(fleet), "the local copy to be removed")


def test_no_worker_applies_on_the_old_state_while_another_has_an_unsaved_one(fleet, own_disk):
    fleet.dispatcher()
    keeper = fleet.worker(worker=own_disk)
    succeeds(fleet.client.put(user("ann")))

    with fleet.rule("unavailable", action="PutObject", key=STATE):
        first = fleet.client.put(user("bob"))
        keeper.wait_for_log("state kept locally")
        keeper.kill()

    second = fleet.client.put(user("cat"))
    other = fleet.worker()
    other.wait_for_log("run started", count=3)
    assert other.logs("applying") == []
    assert fleet.status()["prod/iam"]["note"]

    fleet.worker(worker=own_disk)
    # An import would mean that bob was found again in the cloud, not in the state that was kept.
    assert [succeeds(sent)["changes"]["import"] for sent in (first, second)] == [0, 0]
    assert done(fleet, "CreateUser") == ["ann", "bob", "cat"]
    assert_settled(fleet, user("ann"), user("bob"), user("cat"))


def test_a_stale_unsaved_state_marker_blocks_nothing(fleet, own_disk):
    fleet.dispatcher()
    keeper = fleet.worker(worker=own_disk)
    with fleet.rule("unavailable", action="PutObject", key=STATE):
        sent = fleet.client.put(user("ann"))
        keeper.wait_for_log("state kept locally")
        backup = Backup(fleet.redis)
    succeeds(sent)

    # The ledger says again that some worker has a newer state, and none has.
    backup.restore()

    assert fleet.client.put(user("bob")).result()["status"] == "applied"
    assert_settled(fleet, user("ann"), user("bob"))
