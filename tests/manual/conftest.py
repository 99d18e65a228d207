import pytest

from tests.support.pool import CONFIG


@pytest.fixture
def config():
    """The site's own config file, since the pages' commands name no other."""
    yield CONFIG
    CONFIG.unlink(missing_ok=True)
