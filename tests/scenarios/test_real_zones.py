"""Zone files that people really wrote, with octoDNS as the judge of what was loaded.

TFLEET_TEST_ZONES names a folder of octoDNS files. A spread of sizes is loaded, or every file
with TFLEET_TEST_ALL_ZONES=1.
"""

import os

import pytest

from harness import octodns

ZONES = octodns.real_zones()

pytestmark = pytest.mark.skipif(
    not ZONES, reason="TFLEET_TEST_ZONES does not name a folder of octoDNS zone files"
)


def test_every_real_zone_is_valid(sandbox):
    assert sandbox.tfleet("validate", *ZONES, "--account", "prod").code == 0


@pytest.mark.slow
def test_real_zones_are_loaded_as_octodns_would_load_them(fleet):
    files = ZONES if os.environ.get("TFLEET_TEST_ALL_ZONES") else ZONES[:-1:6] or ZONES
    stacks = [f"prod/route53/{file.stem}" for file in files]
    fleet.configure(accounts={"prod": {"max_concurrent_runs": 8}})
    fleet.up(workers=2)
    submit = ["submit", *files, "--account", "prod", "--json"]

    first = fleet.tfleet(*submit, timeout=900)

    assert (first.code, first.statuses) == (0, dict.fromkeys(stacks, "applied"))
    for file in files:
        assert octodns.differences(fleet.prod, file) == [], file.name

    second = fleet.tfleet(*submit, timeout=900)

    assert (second.code, second.statuses) == (0, dict.fromkeys(stacks, "unchanged"))
