import os
import tempfile
from pathlib import Path

import hypothesis
import pytest

from tests.support.pool import SitePool, snapshot
from vacuum.demo.image import build_image

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    if os.uname().nodename != "testbed.example.org":
        raise pytest.UsageError(
            "the tests run in the testbed: use scripts/test, or scripts/testbed --no-pool pytest"
        )
    if config.option.basetemp:  # Named by the controller, whose /tmp is not this worker's.
        Path(config.option.basetemp).parent.mkdir(parents=True, exist_ok=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """The pool is gone by the time that anyone reads of a failure."""
    report = yield
    if report.failed and "start_pool" in item.fixturenames:
        report.sections.append(("the pool", snapshot()))
    return report


@pytest.fixture(scope="module")
def start_pool():
    """Starts this module's pool, given the HTCondor config that the site had before."""
    pools = []

    def start(site_config=""):
        pools.append(SitePool(site_config))
        pools[-1].start()
        return pools[-1]

    yield start
    for pool in pools:
        pool.stop()


@pytest.fixture(scope="session")
def image():
    return build_image(Path("/srv/busybox"))


@pytest.fixture
def public_path():
    """Like tmp_path, but open to every account."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o777)
        yield Path(directory)


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
