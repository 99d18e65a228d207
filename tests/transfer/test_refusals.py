"""What the plugins make of URLs and answers that they cannot use."""

import os
import socket
import threading

import pytest

from tests.support.commands import vacuum
from tests.transfer.plugins import fill
from transfer_plugins.failures import Cause
from transfer_plugins.globus.gridftp import _failure
from transfer_plugins.pack import distributions

pytestmark = pytest.mark.transfer


def test_an_upload_does_not_put_a_signature_into_the_path(parrot, web, sandbox):
    result = parrot([(f"{web.http}/out?sig=Sesame/a", fill(sandbox, {"a": "1"}) / "a")], upload=True)
    assert "cannot follow a query" in result.errors[0]
    assert not web.requests


def test_a_server_that_is_not_chirp_is_named(parrot, sandbox):
    def answer():
        with server.accept()[0] as connection:
            connection.sendall(b"yes\nyes\nyes\nhostname\nhere\nHTTP/1.0 400\n")
            connection.makefile("rb").read()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        (error,) = parrot([(f"parrot://chirp/127.0.0.1:{server.getsockname()[1]}/a", sandbox / "a")]).errors
    assert "not in the Chirp protocol" in error


def test_a_files_name_is_not_taken_for_gridftps_cause():
    said = "500-Unable to open file /data/expired/gss\n500-System error in open: No such file or directory"
    assert _failure(said, ["/data/expired/gss", "/tmp/a"]).cause is Cause.MISSING


def test_copies_of_a_hand_off_that_was_never_made_go_after_a_week(tmp_path):
    fill(tmp_path, {"area/hand-off-old/0": "1", "area/hand-off-new/0": "1"})
    os.utime(tmp_path / "area/hand-off-old", (0, 0))
    vacuum("staged", tmp_path / "area")
    assert [path.name for path in (tmp_path / "area").iterdir()] == ["hand-off-new"]


def test_nothing_is_packed_without_a_library():
    with pytest.raises(FileNotFoundError, match="absent is not installed"):
        distributions("absent")
