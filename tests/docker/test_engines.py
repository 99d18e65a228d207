"""`vacuum run` against a real dockerd and a real rootless Podman."""

import re
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.docker import engines
from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.pool import section
from vacuum.machine.runtimes.docker.helper import LABEL
from vacuum.quarantine.entry import Entry
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

pytestmark = pytest.mark.docker

# This test's own stand-in for anything on the node's link.
LINK_LOCAL = "169.254.7.7"
SECOND_ADDRESS = "203.0.113.77"
# The end of a sweep that found the machine alive, and then the start of the next.
SWEEP_LATE = """
import pathlib, sys
from vacuum.machine.runtimes.docker.remove import remove, remove_strays
from vacuum.quarantine.entry import Entry
strays, entry = remove_strays(), Entry(pathlib.Path(sys.argv[1]))
remove(entry)
print(strays, entry.console.read_text(), end="")
"""


@pytest.fixture(scope="module")
def _registry():
    with engines.registry():
        yield


@pytest.fixture(scope="module", params=["dockerd", "podman"])
def engine(request, _registry, image):
    with getattr(engines, request.param)() as path:
        client = engines.client(path)
        client.root_image = engines.publish(path, image, request.param)
        yield client


def command(engine, directory, script, **keys):
    (directory / "pilot").write_text(
        f'#!/bin/sh\nsay() {{ echo "$*" >/var/spool/joboutputs/shutdown_message; }}\n{script}\n'
    )
    defaults = {"machine_model": "docker", "root_image": engine.root_image, "user_data": "pilot"}
    (directory / "a.conf").write_text(section("machinetype a", **defaults | keys))
    return ["run", "a", "--config", directory, "--console"]


@pytest.fixture(scope="module")
def seen(engine):
    """What one guest says that it sees."""
    for address in (LINK_LOCAL, SECOND_ADDRESS):
        run("ip", "address", "replace", f"{address}/32", "dev", "lab0")
    Path("/cvmfs/sw.example.org").mkdir(parents=True, exist_ok=True)
    with socket.create_server(("0.0.0.0", 0)) as service, tempfile.TemporaryDirectory() as directory:
        script = f"""
            reaches() {{ nc -w 2 $1 {service.getsockname()[1]} -e true && echo yes || echo no; }}
            writes() {{ touch $1 2>/dev/null && echo yes || echo no; }}
            echo uid=$(id -u) host=$(hostname | cut -c-2) cpus=$(cat /etc/jobfeatures/allocated_cpu) \\
                total=$(cat ##user_data_machinefeatures_url##/total_cpu) cvmfs=$(ls /cvmfs) \\
                features=$(writes /etc/jobfeatures/x) template=$(writes /user_data) \\
                software=$(writes /cvmfs/x) bind=$(writes /a:b/x) \\
                outside=$(reaches {EXPERIMENT_ADDRESS}) loopback=$(reaches 127.0.0.1) \\
                node=$(reaches 192.0.2.1) link=$(reaches {LINK_LOCAL}) second=$(reaches {SECOND_ADDRESS}) \\
                gateway=$(reaches $(ip route | awk '/^default/ {{ print $3 }}'))
            mkdir -m 700 /a:b/private && chown 77 /a:b/private && touch /a:b/private/file
            umask 077; say 200 Done"""
        keys = {"htcondor_cpus": 2, "tmp_binds": "/a:b", "cvmfs_repositories": "sw.example.org"}
        result = vacuum(*command(engine, Path(directory), script, **keys), check=False)
    assert result.stdout == "200 Done\n", result.stderr
    return dict(re.findall(r"(\w+)=(\S+)", result.stderr))


def test_the_guest_is_root_and_has_vacs_mounts(seen):
    expected = {"uid": "0", "host": "a-", "cpus": "2", "total": "2", "cvmfs": "sw.example.org"}
    assert seen.items() >= expected.items()


def test_only_its_own_directories_are_writable(seen):
    assert seen.items() >= {"features": "no", "template": "no", "software": "no", "bind": "yes"}.items()


def test_it_reaches_only_the_outside_world(seen):
    expected = {
        "outside": "yes",
        "loopback": "no",
        "node": "no",
        "link": "no",
        "gateway": "no",
        "second": "no",
    }
    assert seen.items() >= expected.items()


def test_no_container_or_file_is_left(seen, engine):
    assert not engine.containers.list(all=True)
    assert not list(Path("/tmp").glob("vacuum-*"))


def test_a_stop_request_reaches_the_guest(engine, public_path):
    script = "trap 'echo asked; exit' TERM; sleep 655 & wait"
    arguments = ["vacuum", *command(engine, public_path, script)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as machine:
        wait_for(lambda: processes("^sleep 655") or machine.poll())
        machine.terminate()
        assert machine.communicate(timeout=60) == ("100 Stopped at the host's request\n", "asked\n")


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"root_image": f"docker://{engines.REGISTRY}/absent"}, "600 Experiment fault: cannot pull"),
        ({"root_image_sha256": "0" * 64}, "600 Experiment fault: cannot pull"),
        ({"container_command": "/absent"}, "600 Experiment fault: /absent, or its interpreter"),
    ],
)
def test_faults_are_blamed_on_the_right_party(engine, public_path, keys, expected):
    assert vacuum(*command(engine, public_path, "say 200", **keys), check=False).stdout.startswith(expected)
    assert not engine.containers.list(all=True)


def test_a_guest_whose_supervisor_has_died_keeps_its_container_until_its_console_is_saved(
    engine, public_path
):
    script = "echo last words; sleep 656"
    with subprocess.Popen(
        ["vacuum", *command(engine, public_path, script)], stdout=subprocess.DEVNULL
    ) as machine:
        wait_for(lambda: processes("^sleep 656") or machine.poll())
        machine.kill()
    (path,) = {container.labels[LABEL] for container in engine.containers.list()}
    assert (
        run("runuser", "-u", "vacuum", "--", sys.executable, "-Pc", SWEEP_LATE, path).stdout
        == "[] last words\n"
    )
    assert not engine.containers.list(all=True)
    for left in (path, Entry(Path(path)).record().job_directory):
        shutil.rmtree(left)
