import pytest

from tests.vm.guests import small_guests


@pytest.fixture(scope="session")
def guests():
    return small_guests()
