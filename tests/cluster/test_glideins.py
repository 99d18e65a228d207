"""An experiment's own pool gets glide-ins from the site's, and so do some that are set up wrongly."""

import re
import socket
import types

import pytest

from tests.cluster.channel import Channel
from tests.cluster.experiment import ExperimentPool
from tests.support.commands import run, wait_for
from tests.support.pool import outcome, section
from vacuum.policy.backoff import Mode

pytestmark = pytest.mark.cluster

LOOK_AROUND = """
    echo greeting=$(greet)
    echo keys=$(cat {token} /etc/vacuum.conf 2>/dev/null | wc -c)
    echo sandboxes=$(ls /var/lib/condor/execute | wc -l)
    echo site_daemons=$(pgrep -c condor_schedd)
    echo cache=$(touch $CONDA_PREFIX/mine 2>/dev/null && echo writable || echo read-only)
    echo site_collector=$(busybox nc -w 2 192.0.2.1 9618 -e true 2>/dev/null && echo open || echo closed)
"""


@pytest.fixture(scope="module")
def scene(start_pool):
    pool = start_pool()
    channel = Channel(pool.directory / "channel")
    channel.add("greet", "1.0")
    with ExperimentPool() as experiment:
        forged, token = experiment.forged_token_file(), experiment.token_file()
        (pool.directory / "check").write_bytes(b"\xef\xbb\xbf#!/bin/sh\r\necho no GPU here\r\nexit 1\r\n")
        (pool.directory / "extra").write_text('Site = "EXAMPLE"\nSTARTD_ATTRS = $(STARTD_ATTRS) Site\n')

        def glidein(name, **keys):
            usual = {"glidein_pool": experiment.address, "glidein_token_file": token, "backoff_seconds": 3600}
            return section(f"machinetype {name}", **usual | {"glidein_idle_seconds": 12} | keys)

        packages = {"environment_channel": channel.path, "environment_packages": "greet"}
        pool.configure(
            glidein("good", htcondor_cpus=2, htcondor_memory=3000, htcondor_max_machines=1,
                    glidein_config_file=pool.directory / "extra", **packages),
            glidein("forged", glidein_token_file=forged),
            glidein("unentitled", glidein_token_file=experiment.token_file("other")),
            glidein("unreachable", glidein_pool=experiment.address.replace(":9700", ":9701")),
            glidein("black-hole", glidein_check_file=pool.directory / "check"),
            glidein("other-os", environment_os="crayos 9"),
            glidein("unsatisfiable", **packages | {"environment_packages": "greet>=2"}),
            glidein("tokenless", glidein_token_file=pool.directory / "extra"),
        )  # fmt: skip
        wait_for(lambda: (state := pool.state("good")) and state.hint)
        pool.first_ended("unreachable")
        before_work = pool.queue('VacuumMachineType == "good"') + pool.ended("good")

        experiment.submit("look", LOOK_AROUND.format(token=token), count=2)
        (slot,) = wait_for(lambda: experiment.slots("good"))
        with socket.socket() as caller:
            host, port = re.match(r"<([0-9.]+):(\d+)", slot["MyAddress"]).groups()
            inbound_error = caller.connect_ex((host, int(port)))
        seen = [dict(line.split("=") for line in experiment.output("look", n).splitlines()) for n in (0, 1)]
        pool.first_ended("good")
        yield types.SimpleNamespace(**locals())


def test_none_starts_while_the_experiment_has_no_idle_job(scene):
    assert scene.before_work == []


def test_the_users_jobs_run_in_the_environment(scene):
    assert [seen["greeting"] for seen in scene.seen] == ["greet-1.0"] * 2


def test_the_slot_has_the_machines_size_and_the_experiments_config(scene):
    slot = scene.slot
    assert (slot["TotalSlotCpus"], slot["TotalSlotMemory"], slot["Site"]) == (2, 3072, "EXAMPLE")


def test_it_accepts_no_inbound_connection(scene):
    assert "CCBID" in scene.slot["MyAddress"]
    assert scene.inbound_error


def test_a_job_sees_nothing_of_the_site(scene):
    assert scene.seen[0] == {
        "greeting": "greet-1.0",
        "keys": "0",
        "sandboxes": "1",
        "site_daemons": "0",
        "cache": "read-only",
        "site_collector": "closed",
    }


def test_it_leaves_when_idle_and_no_other_follows(scene):
    assert [outcome(ad) for ad in scene.pool.ended("good")] == ["200 Ran 2 jobs, and left when idle"]
    assert scene.experiment.slots("good") == []
    assert scene.pool.state("good").hint.tasks == 0
    assert not scene.pool.queue('VacuumMachineType == "good" && JobStatus <= 2 && ExitCode is undefined')


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("forged", "400 Middleware: the collector at 198.51.100.1:9700 refuses the token"),
        ("unentitled", "400 Middleware: the collector at 198.51.100.1:9700 refuses the token"),
        ("unreachable", "700 Middleware: cannot reach 198.51.100.1:9701: Connection refused"),
        ("black-hole", "500 Node fault: the experiment's check failed: no GPU here"),
        ("other-os", "500 Environment: this node has debian, not crayos 9, and no image is named"),
    ],
)
def test_a_fault_is_named_and_backs_off(scene, name, message):
    assert re.sub(r"debian [0-9.]+", "debian", outcome(scene.pool.first_ended(name))) == message
    wait_for(lambda: scene.pool.state(name).memory.mode is Mode.FAILING)
    assert scene.pool.state(name).next_probe >= scene.pool.ended(name)[0]["JobStartDate"] + 3000


@pytest.mark.parametrize(
    ("name", "cause"), [("unsatisfiable", "cannot satisfy greet>=2"), ("tokenless", "holds no IDTOKEN")]
)
def test_what_the_submit_host_can_tell_starts_no_machine(scene, name, cause):
    assert cause in scene.pool.state(name).fault
    assert scene.pool.history(f'VacuumMachineType == "{name}"') == []


def test_the_token_is_in_no_ad_or_log(scene):
    signature = scene.token.read_text().strip().rpartition(".")[2]
    places = (
        "/var/log/condor",
        "/var/log/htcondor-vacuum",
        "/var/spool/condor",
        "/var/lib/htcondor-vacuum/quarantine",
    )
    assert run("grep", "-rlF", "-e", signature, *places, check=False).stdout == ""
