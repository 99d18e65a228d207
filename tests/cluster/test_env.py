"""`vacuum env`, on a channel of tiny packages."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.cluster.channel import Channel
from tests.support.commands import run, vacuum
from vacuum.demo.image import build_image
from vacuum.environments.request import split_packages

pytestmark = pytest.mark.cluster


@pytest.fixture
def channel(tmp_path):
    channel = Channel(tmp_path / "channel")
    channel.add("base", "1.0")
    channel.add("greet", "1.0", depends=["base"])
    channel.add("bash", "99.0")
    return channel


@pytest.fixture
def env(channel):
    return lambda *words, **options: vacuum("env", "--channel", channel.path, *words, **options)


@pytest.fixture
def other_system(tmp_path):
    root = build_image(tmp_path / "image")
    (root / "etc/os-release").write_text('ID="almalinux"\nVERSION_ID="9.6"\n')
    return root


@pytest.mark.parametrize(
    "text",
    ["python>=3.12,<3.15 numpy=2.*", "python >= 3.12, <3.15, numpy 2.*", '"python>=3.12,<3.15"\nnumpy=2.*'],
)
def test_a_list_as_people_type_it(text):
    assert split_packages(text) == ("python>=3.12,<3.15", "numpy=2.*")


def test_missing_packages_are_installed_and_the_commands_status_is_kept(env):
    result = env("-p", "greet", "sh", "-c", "greet; base; exit 7", check=False)
    assert (result.stdout, result.returncode) == ("greet-1.0\nbase-1.0\n", 7)


@pytest.mark.parametrize(("spec", "installed"), [("bash>=4", []), ("bash>=50", ["bash"])])
def test_the_nodes_own_program_is_used_if_it_fits(env, spec, installed):
    assert [
        package["name"] for package in json.loads(env("-p", spec, "--json").stdout)["install"]
    ] == installed


def test_explaining_installs_nothing(env, tmp_path):
    told = env("--os", "debian", "-p", "greet", "-p", "bash", "--explain").stdout.splitlines()
    assert [line.split()[0] for line in told] == ["system", "greet", "bash", "cache"]
    assert told[2].endswith("which this host has")
    assert list((tmp_path / "cache").rglob("bin/greet")) == []


def test_another_system_means_a_container_with_the_packages_in_it(env, other_system):
    script = '. /etc/os-release; echo "$ID $(greet)"'
    words = ("--os", "el 9", "--image", other_system, "-p", "greet", "sh", "-c", script)
    assert env(*words, cwd="/tmp").stdout == "almalinux greet-1.0\n"


def test_an_image_file_is_unpacked_once_with_no_root(other_system, public_path):
    run("apptainer", "--silent", "build", image := public_path / "image.sif", other_system)

    def env(*words):
        options = {"user": "user", "env": {"PATH": os.environ["PATH"], "HOME": "/home/user"}}
        return vacuum("env", "--image", image, "--cache", public_path / "cache", *words, **options).stdout

    assert json.loads(env("--json"))["root"] is None
    assert "almalinux" in env("cat", "/etc/os-release")
    assert json.loads(env("--json"))["root"].startswith(f"{public_path}/cache/")


def test_a_lock_keeps_its_versions_on_a_host_with_an_empty_cache(env, channel, tmp_path):
    lock = ("--lock", tmp_path / "lock")
    env(*lock, "-p", "greet", "true")
    channel.add("greet", "2.0")
    assert vacuum("env", *lock, "--cache", tmp_path / "elsewhere", "greet").stdout == "greet-1.0\n"
    assert vacuum("env", *lock, "--refresh", "greet").stdout == "greet-2.0\n"


def test_workers_that_start_together_share_one_installation(env, tmp_path):
    with ThreadPoolExecutor() as workers:
        printed = set(workers.map(lambda _: env("-p", "greet", "greet").stdout, range(4)))
    assert (printed, len(list((tmp_path / "cache").rglob("bin/greet")))) == ({"greet-1.0\n"}, 1)


def test_a_package_that_differs_from_the_index_is_not_installed(env, channel, tmp_path):
    Channel(tmp_path / "other").add("greet", "1.0").copy(channel.path / "noarch/greet-1.0-0.tar.bz2")
    result = env("-p", "greet", "greet", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: cannot install the packages")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-p", "greet>=2"], "cannot satisfy greet>=2"),
        (["-p", "other::greet"], "packages all come from one channel"),
        (["--os", "crayos 9"], "not crayos 9, and no image is named"),
        (["--image", "relative"], "image must be an absolute path"),
    ],
)
def test_what_cannot_be_provided_gets_one_line(env, words, cause):
    result = env(*words, "true", check=False)
    (line,) = result.stderr.splitlines()
    assert (result.returncode, cause in line) == (1, True)
