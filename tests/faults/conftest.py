import pytest

from faults.settings import with_short_intervals
from harness.fleet import Fleet


@pytest.fixture
def fleet(fleet: Fleet) -> Fleet:
    return with_short_intervals(fleet)
