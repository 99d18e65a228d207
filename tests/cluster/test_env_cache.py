"""What `vacuum env` keeps: lock files, and the cache's entries."""

import base64
import json
import os
import shutil

import pytest

from tests.cluster.channel import Channel
from tests.support.commands import vacuum
from tests.support.web import WebServer
from vacuum.clusters.definition import read_definition
from vacuum.environments import container
from vacuum.errors import VacuumError

pytestmark = pytest.mark.cluster


@pytest.fixture
def channel(tmp_path):
    (channel := Channel(tmp_path / "channel")).add("greet", "1.0")
    return channel


@pytest.mark.parametrize(
    ("login", "token"), [("ann:Sesame@", ""), ("", "/t/Sesame"), ("", "/conda/t/Sesame")]
)
def test_a_lock_file_has_no_login_and_works_where_one_is_given(channel, tmp_path, login, token):
    with WebServer() as web:
        web.pages = {
            f"{token}/c/noarch/{path.name}": (200, {}, path.read_bytes()) for path in channel.path.glob("*/*")
        }
        words = (
            "env",
            "--lock",
            tmp_path / "lock",
            "--channel",
            f"{web.url.replace('//', f'//{login}')}{token}/c",
        )
        told = vacuum(*words, "-p", "greet", "--explain").stdout
        assert "Sesame" not in told + (tmp_path / "lock").read_text()
        assert vacuum(*words, "--cache", tmp_path / "elsewhere", "greet").stdout == "greet-1.0\n"
        expected = f"Basic {base64.b64encode(b'ann:Sesame').decode()}" if login else None
        assert web.requests[-1][1]["Authorization"] == expected


def test_a_clusters_record_cannot_take_one(tmp_path):
    keys = (
        "middleware = htcondor\nsize = 1\nlifetime = 1h\nmembers = user\nchannel = https://a:b@example.org/c"
    )
    (path := tmp_path / "a.cluster").write_text(f"[cluster a]\n{keys}\n")
    with pytest.raises(VacuumError, match="cannot hold a login"):
        read_definition(path)


def test_an_environment_that_was_deleted_is_installed_again(channel):
    words = ("env", "--channel", channel.path, "-p", "greet")
    vacuum(*words, "true")
    shutil.rmtree(json.loads(vacuum(*words, "--json").stdout)["prefix"])
    assert vacuum(*words, "greet").stdout == "greet-1.0\n"


def test_a_rebuilt_archive_and_a_refreshed_tag_are_unpacked_again(tmp_path, monkeypatch):
    monkeypatch.setattr(container, "_unpack", lambda image, target: target.mkdir())

    def root(image, refresh=False):
        return container.unpacked(image, tmp_path, fetch=True, refresh=refresh)

    (archive := tmp_path / "a.tar").touch()
    before = root(f"docker-archive:{archive}:latest")
    os.utime(archive, (1, 1))
    assert root(f"docker-archive:{archive}:latest") != before
    tag = "docker://registry.invalid/a"
    assert root(tag) == root(tag) != root(tag, refresh=True) == root(tag)
