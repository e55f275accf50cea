"""The worker's disk fills."""

import pytest

from faults.checks import assert_settled, succeeds
from faults.disk import CannotMountError, filled, small_disk
from harness.resources import user

pytestmark = pytest.mark.slow


@pytest.fixture
def disk(fleet, enter):
    try:
        return enter(small_disk(fleet.folder / "disk"))
    except CannotMountError as error:
        pytest.skip(str(error))


def start_worker(fleet, disk):
    return fleet.worker(worker={"data_dir": str(disk / "data"), "max_attempts": 2})


def assert_fails_clearly(sent):
    result = sent.result()
    assert (result["status"], result["reason"]) == ("failed", "disk_full"), result
    assert "space" in result["message"].lower() or "full" in result["message"]


def test_a_full_disk_fails_a_run_clearly_and_the_worker_recovers_with_room(fleet, disk):
    fleet.dispatcher()
    start_worker(fleet, disk)
    succeeds(fleet.client.put(user("ann")))

    with filled(disk):
        assert_fails_clearly(fleet.client.put(user("bob")))
        assert fleet.prod.users() == {"ann"}

    succeeds(fleet.client.put(user("bob")))
    assert_settled(fleet, user("ann"), user("bob"))


def test_a_partly_written_cache_is_not_used(fleet, disk):
    fleet.dispatcher()

    # Room for the small files, but not for the provider's schema.
    with filled(disk, spare=256 << 10):
        refused = fleet.tfleet("worker", worker={"data_dir": str(disk / "data")})
    assert refused.code == 1
    assert "No space left" in refused.stderr

    start_worker(fleet, disk)
    succeeds(fleet.client.put(user("ann")))
    assert_settled(fleet, user("ann"))
