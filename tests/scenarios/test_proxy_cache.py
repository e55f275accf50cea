"""What a worker keeps on disk."""

from contextlib import suppress

import pytest

from harness.paths import PROVIDER_MIRROR
from harness.resources import user
from harness.waiting import wait_until

MEGABYTE = 1 << 20


def files_under(folder):
    """Sizes by path. Links are not followed, and a file that vanishes meanwhile is left out."""
    sizes = {}
    for parent, _, names in folder.walk():
        for name in names:
            with suppress(FileNotFoundError):
                sizes[parent / name] = (parent / name).lstat().st_size
    return sizes


@pytest.mark.slow
def test_two_workers_fill_one_cold_cache_once_and_runs_do_not_grow_it(fleet):
    data_dir = fleet.folder / "data"
    fleet.add_accounts("sandpit")
    fleet.configure(worker={"data_dir": str(data_dir), "concurrency": 2})
    fleet.configure(terraform={"provider_mirror": str(PROVIDER_MIRROR)})
    workers = fleet.up(workers=2)
    ann, bob = (user(name, *fleet.accounts) for name in ("ann", "bob"))

    results = fleet.client.put(ann).results()

    assert [(r["status"], r["attempts"]) for r in results.values()] == [("applied", 1)] * 4
    assert all(worker.logs("run started") for worker in workers)
    filled = files_under(data_dir)
    large = [size for size in filled.values() if size > MEGABYTE]
    assert len(large) == len(set(large)), f"something is stored twice: {filled}"
    assert sum(filled.values()) < 100 * MEGABYTE, "the mirror's provider was copied"

    assert set(fleet.client.put(bob).statuses().values()) == {"applied"}

    total = sum(filled.values())
    wait_until(lambda: sum(files_under(data_dir).values()) <= total, "working folders to go")
    fleet.assert_converged(ann, bob)
