import pytest

from faults.settings import brisk
from harness.fleet import Fleet


@pytest.fixture
def fleet(fleet: Fleet) -> Fleet:
    return brisk(fleet)
