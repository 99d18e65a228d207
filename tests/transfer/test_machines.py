"""Machines whose software, image or template comes through the plugins."""

import os

import pytest

from tests.docker import engines
from tests.support.commands import run, vacuum
from tests.support.pool import section
from tests.transfer.globus_service import REMOTE, TOKEN_FILE, GlobusService
from tests.transfer.plugins import QUICK, fill, software
from tests.transfer.servers import free_port

pytestmark = pytest.mark.transfer

PILOT = '#!/bin/sh\necho "200 $({})" >"$JOBOUTPUTS/shutdown_message"\n'
HELLO = "/cdf/software/bin/hello; touch /cdf/software/new && echo written; env | grep PARROT"


@pytest.fixture
def machine(public_path):
    def start(script="echo up", *, user="user", environment=(), **keys):
        keys = {"machine_model": "singularity", "user_data": "pilot"} | keys
        fill(public_path, {"pilot": PILOT.format(script), "a.conf": section("machinetype a", **keys)})
        settings = os.environ | QUICK | {"HOME": str(public_path)} | dict(environment)
        del settings["XDG_CACHE_HOME"]
        result = vacuum("run", "a", "--config", public_path, user=user, env=settings, check=False)
        return (result.stderr + result.stdout).splitlines()[-1]

    return start


@pytest.fixture
def trees(web):
    vacuum("publish", software(web.root / "tree"))
    return f"/cdf/software={web.grow}/tree"


@pytest.fixture
def packed_image(web, image):
    run("/opt/apptainer/bin/mksquashfs", image, web.root / "image", "-quiet")
    vacuum("publish", web.root)
    return web.root / "image"


@pytest.mark.parametrize("model", ["process", "singularity"])
def test_a_guest_sees_its_tree_and_fetches_only_what_it_uses(machine, web, trees, image, model):
    assert machine(HELLO, machine_model=model, root_image=image, software_trees=trees) == "200 hello"
    assert (web.count("/tree/lib/v1"), web.count("/tree/names/100%")) == (1, 0)


@pytest.mark.docker
def test_a_docker_guest_sees_its_tree(machine, trees, image):
    with engines.registry(), engines.dockerd() as socket:
        name = engines.publish(socket, image, "trees")
        keys = {"machine_model": "docker", "root_image": name, "software_trees": trees}
        assert machine(HELLO, user=None, **keys) == "200 hello"


def test_a_missing_tree_is_the_experiments_fault_and_a_dead_proxy_the_nodes(machine, trees):
    message = machine(machine_model="process", software_trees=f"{trees}/gone")
    assert message.startswith("600 Experiment fault: cannot read parrot://grow/")
    proxy = {"PARROT_PROXIES": f"127.0.0.1:{free_port()}"}
    assert machine(machine_model="process", software_trees=trees, environment=proxy).startswith(
        "500 Node fault"
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"machine_model": "process", "software_trees": "/cdf"}, "like /cdf=parrot://grow/HOST/tree"),
        (
            {"root_image": "/a", "machine_model": "vm-raw", "software_trees": "/a=parrot://grow/b"},
            "needs machine_model",
        ),
    ],
)
def test_a_bad_key_is_explained(tmp_path, keys, words):
    fill(tmp_path, {"a.conf": section("machinetype a", user_data="a.conf", **keys)})
    assert words in vacuum("check", "--config", tmp_path, check=False).stderr


def test_an_indexed_image_is_fetched_when_it_changes_and_outlasts_its_server(machine, web, packed_image):
    def start():
        assert machine(root_image=f"{web.grow}/image") == "200 up"
        return web.count("/image")

    assert (start(), start()) == (1, 1)
    packed_image.write_bytes(packed_image.read_bytes() + bytes(4096))
    vacuum("publish", web.root)
    assert start() == 2
    packed_image.write_bytes(packed_image.read_bytes()[:5000])
    vacuum("publish", web.root)
    assert start() == 3
    web.faults["/.growfschecksum"] = [500] * 9
    assert start() == 3


def test_a_template_and_an_image_come_from_globus(machine, packed_image, public_path):
    with GlobusService(fill(packed_image.parent, {"pilot": PILOT.format("echo far")}), public_path) as globus:
        settings = globus.environment | {
            "_CONDOR_CREDS": str(fill(public_path / "creds", {"globus.use": TOKEN_FILE}))
        }
        keys = {"root_image": f"globus://{REMOTE}/image", "user_data": f"globus://{REMOTE}/pilot"}
        assert [machine(environment=settings, **keys) for _ in range(2)] == ["200 far"] * 2
        assert globus.count("/https/image") == 1
