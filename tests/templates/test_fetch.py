import contextlib
import stat
import time

import pytest

from tests.support.web import WebServer
from vacuum.errors import VacuumError
from vacuum.templates.fetch import MAX_BYTES, Fetched, fetch

GOOD = b"#!/bin/sh\n"


def drip(request):
    request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
    with contextlib.suppress(OSError):
        for _ in range(100):
            request.wfile.write(b"#")
            time.sleep(0.1)


FAULTS = [
    ((404, {}, b"gone"), "HTTP status 404"),
    ((503, {}, b"later"), "HTTP status 503"),
    ((200, {}, b"\n<!DOCTYPE html><p>Sign in"), "it is a web page"),
    ((200, {}, b""), "it is empty"),
    ((200, {"Content-Length": 99}, b"#!/bin"), "IncompleteRead"),
    ((200, {}, b"#" * (MAX_BYTES + 1)), "larger than the limit"),
    ((302, {"Location": "/u?token=hush"}, b""), "redirects"),
    (drip, "not complete after 1 seconds"),
]


@pytest.fixture
def server():
    with WebServer() as server:
        yield server


@pytest.mark.parametrize(("page", "cause"), FAULTS, ids=[cause for _, cause in FAULTS])
def test_a_fault_is_an_error_at_first_and_later_gives_the_last_good_copy(server, tmp_path, page, cause):
    path = "/u?token=hush"
    server.pages[path] = page
    with pytest.raises(VacuumError, match=cause) as error:
        fetch(server.url + path, tmp_path, seconds=1)
    assert "hush" not in str(error.value)

    server.pages[path] = (200, {}, GOOD)
    assert fetch(server.url + path, tmp_path) == Fetched(GOOD)
    server.pages[path] = page
    assert fetch(server.url + path, tmp_path, seconds=1) == Fetched(GOOD, str(error.value))


def test_a_second_request_is_conditional(server, tmp_path):
    date = "Tue, 24 Mar 2015 12:00:00 GMT"
    server.pages["/u"] = (200, {"ETag": '"v1"', "Last-Modified": date}, GOOD)
    fetch(f"{server.url}/u", tmp_path)
    server.pages["/u"] = (304, {}, b"")
    assert fetch(f"{server.url}/u", tmp_path) == Fetched(GOOD)
    _, headers = server.requests[-1]
    assert (headers["If-None-Match"], headers["If-Modified-Since"]) == ('"v1"', date)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600]


def test_redirects_are_followed_but_not_to_this_hosts_loopback(server, tmp_path):
    with WebServer("127.0.0.1") as private:
        server.pages["/u"] = private.pages["/u"] = (200, {}, GOOD)
        server.pages["/near"] = (302, {"Location": "/u"}, b"")
        server.pages["/private"] = (302, {"Location": f"{private.url}/u"}, b"")
        assert fetch(f"{server.url}/near", tmp_path).content == GOOD
        with pytest.raises(VacuumError, match="redirects to an address on this host"):
            fetch(f"{server.url}/private", tmp_path)
        assert private.requests == []
