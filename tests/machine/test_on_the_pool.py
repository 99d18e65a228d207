"""What needs a real starter: images from the submit host, usage, notices, sizes and the quarantine."""

import hashlib
import json
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.machines import BURN, assert_real_usage, kill, quarantined, starter_of
from tests.support.pool import outcome
from tests.support.web import WebServer
from vacuum import site
from vacuum.files import write_atomically

pytestmark = pytest.mark.pool

WATCH = """while :; do cat $JOBFEATURES/token_grid >$JOBOUTPUTS/token
    cat $JOBFEATURES/shutdowntime_job >$JOBOUTPUTS/deadline; sleep 1; done"""
PRY = """export "$(grep -z ^_CONDOR_CHIRP_CONFIG= /proc/$PPID/environ | tr -d '\\0')"
say 300 $(/opt/vacuum/bin/python -c 'from vacuum.machine.chirp import connect
with connect() as starter:
    print(len(starter.read_file("machine.spec")) > 0, flush=True)
    starter.read_file("../wide/machine.spec")' 2>&1 | grep -e ^True -e ^OSError)"""
SIZE = "say 300 $(cat $JOBFEATURES/allocated_cpu) $(($(cat $JOBFEATURES/max_rss_bytes) >> 20))"


@pytest.fixture(scope="module")
def packed(image):
    """Jobs have a /tmp of their own, so to them this file is on another host."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        run("apptainer", "build", path := Path(directory, "an image, packed.sif"), image)
        yield path


@pytest.fixture(scope="module")
def server(packed):
    with WebServer() as server:
        entry = {"suffix": "a", "machine_model": "singularity", "root_image": f"{server.url}/image"}
        entry |= {"user_data": f"{server.url}/template", "backoff_seconds": 3600}
        server.pages = {
            "/pipe": (200, {}, json.dumps({"machinetypes": [entry]}).encode()),
            "/image": (200, {}, packed.read_bytes()),
            "/template": (200, {}, b"#!/bin/sh\necho 300 Piped >/tmp/joboutputs/shutdown_message"),
        }
        yield server


@pytest.fixture(scope="module")
def pool(start_pool, image, packed, server):
    pool = start_pool("VACUUM_SWEEP_SECONDS = 3\nNUM_CPUS = 32")
    (pool.directory / "token").write_text("first\n")
    contained = {"machine_model": "singularity", "root_image": image}
    long = {"htcondor_max_machines": 1, "min_wallclock_seconds": 1}
    pool.sections = [
        pool.machinetype("process", BURN),
        pool.machinetype("contained", BURN, **contained),
        pool.machinetype("copied", "say 300 Copied", **contained | {"root_image": packed}),
        pool.machinetype("absent", "true", **contained | {"root_image": "/tmp/absent.sif"}),
        pool.machinetype("unmounted", "true", cvmfs_repositories="absent.example.org", **contained),
        pool.machinetype("wrong", "true", container_command="/absent", **contained),
        pool.machinetype("watching", WATCH, token_file_grid=pool.directory / "token", **contained, **long),
        pool.machinetype(
            "orphan", "echo printed; echo clue >$JOBOUTPUTS/out; setsid sleep 671 & wait", **long
        ),
        pool.machinetype("prying", PRY),
        pool.machinetype("wide", SIZE, min_processors=2, max_processors=4, mb_per_processor=1024),
        pool.machinetype("squeezed", SIZE, min_processors=1, max_processors=8, mb_per_processor=17408),
        f"[vacuum_pipe exp]\nvacuum_pipe_url = {server.url}/pipe\n",
        f"[vacuum_pipe dead]\nvacuum_pipe_url = {server.url}/absent\n",
    ]
    pool.configure(*pool.sections, mb_per_processor=256)
    return pool


@pytest.mark.parametrize("name", ["process", "contained"])
def test_the_ad_has_the_guests_real_usage(pool, name):
    assert_real_usage(pool.first_ended(name))


def test_an_image_on_the_submit_host_is_copied_into_the_nodes_cache(pool, packed):
    machine, digest = pool.first_ended("copied"), hashlib.sha256(packed.read_bytes()).hexdigest()
    assert (outcome(machine), machine["ChirpImageDigest"]) == ("300 Copied", f"sha256:{digest}")
    assert (site.IMAGE_DIR / "sha256" / digest).owner() == "vacuum"


def test_an_image_that_is_nowhere_is_the_sites_fault(pool):
    assert outcome(pool.first_ended("absent")) == (
        "500 Node fault: the image /tmp/absent.sif is not on this node, "
        "and on the submit host there is no such file"
    )


def test_a_node_cannot_read_another_types_keys_on_the_submit_host(pool):
    assert outcome(pool.first_ended("prying")) == "300 True OSError: access is denied"


def test_a_missing_repository_is_the_nodes_fault(pool):
    assert (
        outcome(pool.first_ended("unmounted")) == "500 Node fault: /cvmfs/absent.example.org is not mounted"
    )


def test_a_command_that_the_image_lacks_is_the_experiments_fault(pool):
    assert outcome(pool.first_ended("wrong")).startswith("600 Experiment fault: Apptainer failed")


def test_a_pipes_type_runs_with_an_image_from_its_url_beside_a_dead_pipe(pool):
    assert outcome(pool.first_ended("exp-a")) == "300 Piped"
    assert "the experiment's pipe is unusable" in pool.state("dead-*").fault


def test_a_machine_is_as_large_as_its_type_and_the_node_allow(pool):
    assert outcome(pool.first_ended("wide")) == "300 4 4096"
    assert outcome(pool.first_ended("squeezed")) == f"300 3 {3 * 17408}"


def test_the_quarantine_traces_a_machine_from_its_job(pool):
    machine = pool.first_ended("copied")
    job = f"{machine['ClusterId']}.{machine['ProcId']}"
    shown = json.loads(vacuum("quarantine", "show", job, "--json").stdout)
    template = hashlib.sha256((pool.directory / "copied.sh").read_bytes()).hexdigest()
    assert shown["template_hash"] == machine["ChirpTemplateHash"] == f"sha256:{template}"
    assert (shown["uuid"], shown["image_digest"]) == (
        machine["ChirpMachineUUID"],
        machine["ChirpImageDigest"],
    )
    assert (
        sorted(shown["files"])
        == "console.log disks joboutputs joboutputs/shutdown_message record.json".split()
    )
    _, row = vacuum("quarantine", "list", "--type", "copied").stdout.splitlines()
    assert (row.split()[:3], row.split()[-2:]) == ([shown["uuid"][:8], "copied", job], ["300", "Copied"])
    assert run("ls", shown["directory"], user="user", check=False).returncode


def test_after_the_starter_is_killed_the_entry_is_whole_and_the_guest_is_gone(pool):
    wait_for(lambda: processes("^sleep 671"))
    (machine,) = pool.running("orphan")
    entry = quarantined(machine)
    assert not entry.record().ended
    kill(starter_of(machine))
    wait_for(lambda: entry.record().ended)
    assert not processes("^sleep 671")
    assert (entry.console.read_text(), (entry.joboutputs / "out").read_text()) == ("printed\n", "clue\n")


def sees(pool, name, text):
    (machine,) = wait_for(lambda: pool.running("watching"))
    file = quarantined(machine).joboutputs / name
    wait_for(lambda: file.exists() and file.read_text() == text)


def test_a_running_machine_gets_each_new_token(pool):
    sees(pool, "token", "first")
    write_atomically(pool.directory / "token", b"second", mode=0o644)
    sees(pool, "token", "second")


def test_draining_spares_a_running_machine_and_shutdown_time_ends_it(pool):
    sections = (*pool.sections, pool.machinetype("late", "true"))
    pool.configure(*sections, draining="yes", shutdown_time=(later := int(time.time()) + 3000))
    sees(pool, "deadline", str(later))
    assert not pool.queue('VacuumMachineType == "late"')
    pool.configure(*sections, shutdown_time=int(time.time()))
    assert outcome(pool.first_ended("watching")) == "100 Passed shutdown_time"
