import base64
import contextlib
import gzip
import os
import stat
import time

import pytest

from tests.support.commands import run
from tests.support.web import WebServer
from vacuum.errors import VacuumError
from vacuum.templates.fetch import MAX_BYTES, Fetched, fetch

GOOD = b"#!/bin/sh\n"


def drip(request, head=b"HTTP/1.0 200 OK\r\n\r\n"):
    request.wfile.write(head)
    with contextlib.suppress(OSError):
        for _ in range(10_000):
            request.wfile.write(b"#")
            time.sleep(0.1)


def drip_an_error(request):
    drip(request, b"HTTP/1.0 500 No\r\nContent-Length: 10000\r\n\r\n")


FAULTS = [
    ((404, {}, b"gone"), "HTTP status 404"),
    ((503, {}, b"later"), "HTTP status 503"),
    ((200, {}, b"\n<!DOCTYPE html><p>Sign in"), "it is a web page"),
    ((200, {}, b""), "it is empty"),
    ((200, {"Content-Length": 99}, b"#!/bin"), "the connection was cut"),
    ((200, {}, b"#" * (MAX_BYTES + 1)), "larger than the limit"),
    ((302, {"Location": "/u?token=hush"}, b""), "redirects"),
    ((302, {"Location": "http://[bad/"}, b""), "not a URL"),
    (drip_an_error, "HTTP status 500"),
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


def test_only_the_urls_own_login_is_sent_and_only_to_its_server(server, tmp_path, monkeypatch):
    (netrc := tmp_path / ".netrc").write_text("default login site password secret\n")
    monkeypatch.setenv("NETRC", str(netrc))
    with WebServer() as other:
        server.pages["/u"], other.pages["/u"] = (302, {"Location": f"{other.url}/u"}, b""), (200, {}, GOOD)
        assert fetch(server.url.replace("//", "//ann:p%40%C3%A9@") + "/u", tmp_path).content == GOOD
    sent = [each.requests[0][1]["Authorization"] for each in (server, other)]
    assert sent == [f"Basic {base64.b64encode('ann:p@é'.encode()).decode()}", None]


def test_the_body_of_a_redirect_is_not_read(server, tmp_path):
    server.pages["/u"] = (302, {"Location": "/é".encode().decode("latin-1"), "Content-Length": 10**12}, b"")
    server.pages["/%C3%A9"] = (200, {"Content-Encoding": "gzip"}, gzip.compress(GOOD))
    assert fetch(f"{server.url}/u", tmp_path).content == GOOD


def test_a_plugins_url_is_refused_as_soon_as_it_passes_the_limit(server, tmp_path):
    server.pages["/u"] = (200, {"Content-Length": 10**12}, bytes(MAX_BYTES + 1))
    with pytest.raises(VacuumError, match="larger than the limit"):
        fetch(f"parrot://{server.url.replace(':/', '')}/u", tmp_path)


def test_a_proxy_is_used_for_either_kind_of_url(server, tmp_path, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url.replace("//", "//ann:p%40ss@"))
    server.pages["http://example.invalid/u"] = (200, {}, GOOD)
    for url in ("http://example.invalid/u", "parrot://http/example.invalid/u"):
        assert fetch(url, tmp_path).content == GOOD
        assert (
            server.requests[-1][1]["Proxy-Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
        )


def test_the_systems_authorities_are_found_where_openssl_does_not_look():
    elsewhere = os.environ | {"SSL_CERT_FILE": "/absent", "SSL_CERT_DIR": "/absent"}
    script = "from transfer_plugins.web import _tls_context; print(len(_tls_context('').get_ca_certs()))"
    assert int(run("python", "-Pc", script, env=elsewhere).stdout) > 50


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
