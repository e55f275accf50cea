import pytest

from faults.settings import speed_up
from harness.fleet import Fleet


@pytest.fixture
def fleet(fleet: Fleet) -> Fleet:
    return speed_up(fleet)
