import functools
import tempfile
from pathlib import Path

import pytest

from tests.transfer import plugins, servers
from tests.transfer.faulty import FaultyServer


@pytest.fixture(autouse=True)
def _never_the_real_globus(monkeypatch):
    for service in ("TRANSFER", "AUTH"):
        monkeypatch.setenv(f"GLOBUS_SDK_SERVICE_URL_{service}", "http://127.0.0.1:1/")


@pytest.fixture(scope="module")
def home():
    """For a module's servers, which run under accounts of their own."""
    with tempfile.TemporaryDirectory(dir="/srv") as directory:
        yield servers.open_directory(Path(directory))


def _server(start):
    @pytest.fixture(scope="module", name=start.__name__)
    def fixture(home):
        with start(home / start.__name__) as server:
            yield server

    return fixture


_nginx, _squid, _chirp, _gridftp = map(
    _server, (servers.nginx, servers.squid, servers.chirp, servers.gridftp)
)


@pytest.fixture
def web(home):
    # Not in tmp_path, because make_growfs takes any word with a hyphen for an option.
    with FaultyServer(Path(tempfile.mkdtemp(dir=home))) as server:
        server.http, server.grow = (f"parrot://{service}/{server.address}" for service in ("http", "grow"))
        yield server


@pytest.fixture
def sandbox(tmp_path):
    return servers.open_directory(tmp_path / "sandbox")


@pytest.fixture
def parrot(tmp_path):
    return functools.partial(plugins.call, "parrot_plugin", tmp_path)
