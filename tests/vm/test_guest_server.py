"""The web server that a VM sees, here on loopback."""

import http.client
import json
import socket
import threading

import pytest

from tests.support.commands import run, wait_for
from vacuum.machine.guest import server as module
from vacuum.machine.guest.identity import DIRECTORIES, Identity
from vacuum.machine.guest.metadata import metadata_pages

KEY = "ssh-ed25519 AAAAC3Nz admin@example.org"
IDENTITY = Identity("0b5e-uuid", "atlas-0b5e", "atlas", f"# old\r\n{KEY}\r\n", b"#!/bin/sh\r\n\xff")


@pytest.fixture
def server(tmp_path):
    directories = {name: tmp_path / name for name in DIRECTORIES}
    for directory in directories.values():
        directory.mkdir()
    (tmp_path / "jobfeatures/allocated_cpu").write_text("4")
    (tmp_path / "secret").write_text("the host's")
    faults = []
    with module.GuestServer(("127.0.0.1", 0), metadata_pages(IDENTITY), directories, faults.append) as server:
        server.faults = faults
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def ask(server, path, method="GET", body=None, **headers):
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request(method, path, body, {name.replace("_", "-"): text for name, text in headers.items()})
    with connection.getresponse() as response:
        return response.status, response.read()


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/latest/user-data", IDENTITY.user_data),
        ("//2009-04-04//user-data/", IDENTITY.user_data),
        ("/openstack/2013-10-17/user-data", IDENTITY.user_data),
        ("/openstack/latest/user_data", IDENTITY.user_data),
        ("/latest/meta-data/instance-id", b"0b5e-uuid"),
        ("/latest/meta-data/ami-id", b"0b5e-uuid"),
        ("/latest/meta-data/public-keys/", b"0=root"),
        ("/2009-04-04/meta-data/public-keys/0/openssh-key", f"{KEY}\n".encode()),
        ("/jobfeatures/allocated_cpu", b"4"),
    ],
)
def test_pages(server, path, expected):
    assert ask(server, path) == (200, expected)


@pytest.mark.parametrize(
    "path",
    ["/latest/meta-data.json", "/openstack/latest/meta-data.json", "/openstack/2012-08-10/meta_data.json"],
)
def test_the_description_names_the_features(server, path):
    description = json.loads(ask(server, path)[1])
    assert (description["uuid"], description["public_keys"]) == ("0b5e-uuid", {"0": KEY})
    assert description["meta"]["joboutputs"] == "http://169.254.169.253/joboutputs"


def test_every_listed_entry_exists(server):
    for index in ("/latest/meta-data/", "/openstack/latest/", "/openstack/", "/latest/", "/"):
        assert {ask(server, index + name)[0] for name in ask(server, index)[1].decode().split()} == {200}
    assert b'href="allocated_cpu"' in ask(server, "/jobfeatures/")[1]


@pytest.mark.parametrize(
    "path", ["/jobfeatures/../secret", "/jobfeatures/..%2Fsecret", "/joboutputs/log", "/a%00"]
)
def test_nothing_else_can_be_read(server, path):
    ask(server, "/joboutputs/log", "PUT", b"text")
    assert ask(server, path) == (404, b"")


def test_an_output_is_replaced_whole_or_not_at_all(server):
    assert ask(server, "/joboutputs/a%20log", "PUT", b"one")[0] == 201
    assert ask(server, "//joboutputs//a%20log", "PUT", b"two")[0] == 201
    with socket.create_connection(server.server_address) as cut:
        cut.sendall(b"PUT /joboutputs/a%20log HTTP/1.1\r\nContent-Length: 9\r\n\r\nthr")
        cut.shutdown(socket.SHUT_WR)
        assert cut.recv(12) == b"HTTP/1.1 400"
    assert {file.name: file.read_text() for file in server.outputs.iterdir()} == {"a log": "two"}


def test_curl_uploads_as_templates_call_it(server, tmp_path):
    (log := tmp_path / "pilot.log").write_bytes(b"x" * 3_000_000)
    host, port = server.server_address
    run("curl", "--fail", "--upload-file", log, f"http://{host}:{port}/joboutputs/")
    assert (server.outputs / "pilot.log").read_bytes() == log.read_bytes()


@pytest.mark.parametrize("name", ["..", "../secret", "..%2Fsecret", "a/b", "a%0Ab", "x" * 256, ""])
def test_outputs_have_plain_names(server, name):
    assert ask(server, f"/joboutputs/{name}", "PUT", b"")[0] == 403
    assert not list(server.outputs.iterdir())


def test_limits_stop_logs_but_not_the_shutdown_message(server, monkeypatch):
    monkeypatch.setattr(module, "MAX_OUTPUTS", 3)
    monkeypatch.setattr(module, "MAX_OUTPUT_BYTES", 10_000)
    assert ask(server, "/joboutputs/huge", "PUT", Content_Length=str(10**15))[0] == 413
    assert ask(server, "/joboutputs/odd", "PUT", Content_Length="-1")[0] == 411
    uploads = [("a", 10_000), ("b", 5000), ("a", 10_000), ("heartbeat", 9), ("c", 9), ("d", 9)]
    uploads += [("heartbeat", 9), ("shutdown_message", 9), ("heartbeat", 9)]
    statuses = [ask(server, f"/joboutputs/{name}", "PUT", b"x" * size)[0] for name, size in uploads]
    assert statuses == [201, 413, 201, 201, 201, 413, 201, 201, 201]


def test_a_full_disk_is_reported(server, tmp_path):
    (full := tmp_path / "full").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=4k", "full", full)
    try:
        (outputs := full / "joboutputs").mkdir()
        server.outputs = outputs
        assert ask(server, "/joboutputs/log", "PUT", b"x" * 5000)[0] == 507
    finally:
        run("umount", "--lazy", full)
    assert wait_for(lambda: server.faults)[0].strerror == "No space left on device"
