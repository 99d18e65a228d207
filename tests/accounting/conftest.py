import pytest

from tests.accounting.apel import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
