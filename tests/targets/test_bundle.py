"""The bundle, on a system that is BusyBox alone: no Python, no HTCondor, not even a C library."""

import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.commands import run
from vacuum import __version__
from vacuum.demo.image import build_image
from vacuum.targets.access import START_SCRIPT

pytestmark = pytest.mark.cluster

CONFIG = "[machinetype hello]\nmachine_model = process\nuser_data = hello.sh\n"
GUEST = (
    '#!/bin/sh\necho "200 Ran with $(env | grep -c -e ^LD_ -e ^PYTHON) leaks" >$JOBOUTPUTS/shutdown_message\n'
)


@contextlib.contextmanager
def bare_system():
    """Yields its root directory, and a function that runs a script there."""
    with tempfile.TemporaryDirectory(dir="/srv") as directory:
        root = build_image(Path(directory))
        (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
        shutil.copy("/etc/hosts", root / "etc")  # HTCondor waits a minute for a name that does not resolve.
        (root / "etc/vacuum.conf").write_text(CONFIG)
        (root / "etc/hello.sh").write_text(GUEST)
        # BusyBox's own lacks the option that ties a guest to its supervisor.
        (root / "bin/setpriv").unlink(missing_ok=True)
        enter = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$0" /bin/sh -ec "$1"'
        # What a site's modules may have set for its own, old Python.
        environment = {"PATH": "/usr/sbin:/usr/bin:/bin", "PYTHONHOME": "/old", "PYTHONPATH": "/old"}
        yield (
            root,
            lambda script: (
                run("unshare", "--mount", "sh", "-ec", enter, root, script, env=environment).stdout
            ),
        )


@pytest.fixture(scope="module")
def tarball():
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory, manual.run("packages", "vacuum bundle", cwd=directory).stdout.strip())


@pytest.fixture(scope="module")
def dist():
    with tempfile.TemporaryDirectory() as directory:
        manual.run("packages", "vacuum bundle --format", cwd=directory)
        yield Path(directory, "dist")


@pytest.fixture(scope="module")
def inside(tarball):
    with bare_system() as (root, shell):
        (place := root / "any place").mkdir()
        run("tar", "-xzf", tarball, "-C", place)
        yield lambda script: shell(f"cd '/any place/htcondor-vacuum'; {script}")


def test_a_machine_runs_and_inherits_nothing_of_the_bundle(inside):
    assert inside("bin/vacuum run hello") == "200 Ran with 0 leaks\n"


def test_its_htcondor_and_its_libraries_work(inside):
    assert "$CondorVersion: " in inside("CONDOR_CONFIG=ONLY_ENV sbin/condor_startd -version")
    modules = "cryptography.x509, ctypes, docker, globus_sdk, htcondor2, rattler, sqlite3, ssl"
    assert inside(f"CONDOR_CONFIG=ONLY_ENV bin/python3 -c 'import {modules}; print(1)'") == "1\n"
    assert "parrot" in inside("bin/parrot_plugin -classad")


def test_jobs_that_start_together_share_one_copy(tarball, tmp_path):
    command = ["sh", START_SCRIPT, tmp_path / "cache", "id", tarball, "site", "--user-base"]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert [job.communicate()[0].strip()[-7:] for job in jobs] == ["/.local"] * 2
    assert [path.name for path in (tmp_path / "cache").iterdir()] == ["id"]
    assert not (tmp_path / "cache/id/htcondor-vacuum").exists()
    shutil.rmtree(tmp_path / "cache")


def test_a_cut_bundle_leaves_nothing_in_the_cache(tarball, tmp_path):
    with tarball.open("rb") as stream:
        (tmp_path / "cut").write_bytes(stream.read(100_000))
    result = run("sh", START_SCRIPT, tmp_path / "cache", "id", tmp_path / "cut", "site", check=False)
    assert result.stdout.startswith("cannot unpack the bundle: ")
    assert "unexpected end" in result.stdout
    assert list((tmp_path / "cache").iterdir()) == []


def test_a_cache_that_another_account_owns_is_not_trusted(public_path):
    result = run("sh", START_SCRIPT, public_path, "id", "none", "site", user="user", check=False)
    assert result.stdout == f"{public_path} is not a directory of this account's own\n"


@pytest.mark.slow
def test_one_command_makes_all_three_formats(dist):
    assert sorted(path.suffix for path in dist.iterdir()) == [".deb", ".gz", ".rpm"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("install", "remove"),
    [
        (manual.command("packages", "apt install"), "dpkg --remove"),
        ("rpm --nodeps --install ./htcondor-vacuum-*.rpm", "rpm --erase"),
    ],
    ids=["deb", "rpm"],
)
def test_a_package_installs_runs_and_leaves_nothing(dist, install, remove, public_path):
    manual.shell(install, cwd=dist)
    try:
        assert __version__ in run("/usr/bin/vacuum", "--version", user="user").stdout
        (public_path / "config.d").mkdir()
        run("/usr/bin/vacuum", "install", "--role", "worker", "--condor-config-dir", public_path / "config.d")
        drop_in = (public_path / "config.d/99-vacuum-worker.conf").read_text()
        assert "VACUUM_BIN = /opt/htcondor-vacuum/local/bin" in drop_in
        assert "process" in run("/opt/htcondor-vacuum/local/bin/vacuum-node-check", user="vacuum").stdout
        with bare_system() as (root, shell):
            run("cp", "-a", "--parents", "/opt/htcondor-vacuum", "/usr/bin/vacuum", root)
            assert shell("vacuum run hello") == "200 Ran with 0 leaks\n"
            # A submit host that was installed this way can supply its targets.
            assert shell("vacuum bundle --output /tmp").endswith(".tar.gz\n")
    finally:
        run(*remove.split(), "htcondor-vacuum")
    assert not Path("/opt/htcondor-vacuum").exists()
