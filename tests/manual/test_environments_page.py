"""The environments page's commands, as an ordinary user. Tiny packages stand in for NumPy and CMake."""

import json
import sys

import pytest

from tests.cluster.mirror import default_channel
from tests.support import manual

pytestmark = pytest.mark.cluster

FIT = 'import os, sys\nprint(sys.executable, flush=True)\nos.system("numpy")\n'


@pytest.fixture
def mirror(public_path):
    with default_channel(public_path) as (channel, settings):
        channel.add("numpy", "2.0")
        channel.add("cmake", "4.0")
        (public_path / "fit.py").write_text(FIT)
        yield channel, settings


@pytest.fixture
def user(mirror, public_path):
    return lambda host="a": {
        "user": "user",
        "cwd": public_path,
        "env": mirror[1] | {"XDG_CACHE_HOME": str(public_path / host), "SHELL": "/bin/bash"},
    }


def test_the_hosts_python_runs_with_the_package_that_was_missing(user):
    printed = manual.run("environments", "vacuum env -p 'python", **user()).stdout
    assert printed == f"{sys.prefix}/bin/python\nnumpy-2.0\n"


def test_the_plan_for_another_system_names_its_image_and_installs_nothing(user, public_path):
    system, cmake, _ = manual.run("environments", "vacuum env --os", **user()).stdout.splitlines()
    assert "almalinux:9, because this host has debian" in system
    assert cmake.split()[:2] == ["cmake", "4.0"]
    assert list(public_path.rglob("bin/cmake")) == []


def test_a_lock_gives_another_host_the_same_version(user, mirror, public_path):
    for host in ("a", "b"):
        printed = manual.run("environments", "vacuum env -p numpy --lock", **user(host)).stdout
        assert printed.endswith("\nnumpy-2.0\n")
        mirror[0].add("numpy", "3.0")
    (package,) = json.loads((public_path / "fit.lock").read_text())["lock"]
    assert (package["version"], len(package["sha256"])) == ("2.0", 64)


def test_with_no_command_it_starts_a_shell(user):
    assert manual.run("environments", "vacuum env", input="echo $0", **user()).stdout == "/bin/bash\n"
