"""One experiment from no work, through a burst of work, to none again, in containers."""

import json
import re
import stat
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.pool import PRINT_FORMAT, outcome
from vacuum.demo.experiment import Experiment

pytestmark = pytest.mark.pool

SECRET = "s3cr3t-hostkey-8c1f"
BACKOFF = 8


def readable_copies_of_the_secret():
    found = run(
        "grep",
        "-rlsF",
        SECRET,
        "/var/lib/condor",
        "/var/lib/htcondor-vacuum",
        "/tmp",
        user="user",
        check=False,
    )
    return found.stdout.split()


@pytest.fixture(scope="module")
def story(start_pool, image):
    pool, experiment = start_pool(), Experiment()
    experiment.template += b"echo '##user_data_option_hostkey## ##user_data_option_password##'\n"
    key = pool.directory / "hostkey.pem"
    key.write_text(SECRET)
    key.chmod(0o600)
    run("chown", "vacuum", key)
    pool.configure(
        pool.machinetype(
            "atlas",
            machine_model="singularity",
            root_image=image,
            user_data=f"{experiment.url}/user_data",
            user_data_file_hostkey=key,
            user_data_option_boot_seconds=1,
            backoff_seconds=BACKOFF,
            fizzle_seconds=20,
            htcondor_max_idle_jobs=6,
        )
    )
    story = SimpleNamespace(pool=pool, experiment=experiment)
    story.probes = wait_for(lambda: len(ended := pool.ended("atlas")) >= 3 and ended)
    story.dry_routes = pool.routes()
    experiment.add_tasks(30, 8)
    wait_for(lambda: len(pool.running("atlas")) >= 6)
    story.open_routes = pool.routes()
    story.readable_while_running = readable_copies_of_the_secret()
    story.table = run("condor_q", "-allusers", "-pr", PRINT_FORMAT, user="user").stdout
    wait_for(lambda: experiment.is_done)
    wait_for(lambda: not pool.queue("JobStatus <= 2"))
    yield story
    experiment.shutdown()


def test_a_dry_type_gets_single_probes_at_its_back_off(story):
    assert {outcome(probe) for probe in story.probes} == {"300 Nothing to do"}
    for earlier, later in pairwise(story.probes):
        assert later["JobStartDate"] >= max(earlier["JobStartDate"] + BACKOFF, earlier["CompletionDate"])


def test_containers_do_every_task_once(story):
    assert sorted(story.experiment.finished) == list(range(30))


def test_the_route_opens_afresh_when_a_probe_finds_work(story):
    assert (story.dry_routes, story.open_routes) == (["Vacuum_atlas_0"], ["Vacuum_atlas_1"])


def test_the_type_backs_off_when_the_work_ends(story):
    assert story.pool.state("atlas").memory.mode == "dry"
    assert json.loads(vacuum("status", "--json", user="user").stdout)[0]["state"].startswith("prob")


def test_each_machine_starts_once(story):
    ended = story.pool.ended("atlas")
    assert {machine["NumShadowStarts"] for machine in ended} == {1}
    assert len({machine["RoutedFromJobId"] for machine in ended}) == len(ended)


def test_the_queue_table_has_one_row_per_machine(story):
    header, *rows = story.table.strip().splitlines()[1:]
    assert re.split(r"\s{2,}|(?<=vmtype) |(?<=Status) ", header) == [
        "id",
        "vmtype",
        "Start date",
        "Run time",
        "Status",
        "ShutdownCode/message",
    ]
    assert any(re.fullmatch(r"\d+\.\d+ +atlas +\d+/\d+ +[\d:]+ +0\+00:00:\d\d R *", row) for row in rows)
    assert any(re.search(r" C +300 Nothing to do$", row) for row in rows)
    ids = {row.split()[0] for row in rows}
    assert len(ids) == len(rows)
    assert wait_for(lambda: ids <= {machine["RoutedFromJobId"] for machine in story.pool.ended("atlas")})


def test_the_history_table_has_one_row_per_machine(story):
    rows = wait_for(lambda: run("condor_history", "-pr", PRINT_FORMAT).stdout.strip().splitlines()[1:])
    assert rows[-1].split()[0] == story.probes[0]["RoutedFromJobId"]
    assert rows[-1].endswith("300 Nothing to do")
    assert {row.split()[0] for row in rows} <= {
        machine["RoutedFromJobId"] for machine in story.pool.ended("atlas")
    }


def test_keys_reach_no_ad_log_history_or_readable_file(story):
    places = ("/var/log", "/var/spool/condor", "/etc/condor")
    assert run("grep", "-rlF", SECRET, *places, check=False).stdout == ""
    assert story.readable_while_running == readable_copies_of_the_secret() == []
    spec = Path("/var/lib/htcondor-vacuum/pressure/private/types/atlas/machine.spec")
    assert SECRET.encode() in spec.read_bytes()
    assert stat.S_IMODE(spec.stat().st_mode) == 0o600


def test_the_pressure_script_is_unprivileged_under_the_master(story):
    (pid,) = processes("bin/vacuum pressure")
    user, parent = run("ps", "-o", "ruser=,ppid=", pid).stdout.split()
    assert (user, run("ps", "-o", "comm=", parent).stdout.strip()) == ("vacuum", "condor_master")
    assert run("condor_reconfig", "-daemon", "job_router", user="vacuum", check=False).returncode != 0
    assert run("touch", "/var/lib/htcondor-vacuum/routes.conf", user="vacuum", check=False).returncode != 0


def test_a_second_copy_is_refused(story):
    result = vacuum("pressure", "--once", check=False)
    assert (result.returncode, result.stderr) == (1, "Error: another `vacuum pressure` is running\n")


def test_the_pool_is_not_wide_open(story):
    for level in ("ADMINISTRATOR", "DAEMON", "CONFIG"):
        assert (
            "*"
            not in run("condor_config_val", f"ALLOW_{level}", check=False).stdout.replace(",", " ").split()
        )
    assert run("condor_off", "-startd", user="user", check=False).returncode != 0
