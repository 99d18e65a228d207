"""Machines keep coming while everything around them is broken in turn. The long form is in the slow set."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.accounting.apel import Server
from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.eventlog import EVENT_LOG_CONFIG, cluster_of, logged_runs
from tests.support.pool import CONFIG, SitePool, snapshot
from vacuum import site
from vacuum.demo.experiment import Experiment
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

pytestmark = [pytest.mark.pool, pytest.mark.timeout(7200)]

SECRET = "s3cr3t-soak-41d7"
PILOT = b"""#!/bin/sh
: ##user_data_option_key##
task=$(busybox timeout 5 busybox wget -q -O - --post-data x "$(dirname ##user_data_url##)/take")
case $?$task in 0) message='300 No work';; 0*) sleep 1; message='200 Done';;
    *) message='600 No queue';; esac
echo $message >$JOBOUTPUTS/shutdown_message
"""
VICTIMS = """bin/vacuum.pressure bin/vacuum-route-writer bin/vacuum.apel bin/vacuum-sweeper
    bin/vacuum-supervisor ^condor_job_router ^condor_schedd ^condor_negotiator ^condor_collector
    ^condor_startd ^condor_starter ^condor_shadow""".split()
DISKS = (site.STATE_DIR, site.LOG_DIR)


@contextlib.contextmanager
def killed(pattern):
    for pid in processes(pattern)[:1]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    yield


@contextlib.contextmanager
def unreachable(verdict):
    """`drop` is a cut network, and `reject` a server that is down."""
    rule = f"type filter hook input priority 0; ip daddr {EXPERIMENT_ADDRESS} {verdict};"
    run("nft", f"table inet soak {{ chain input {{ {rule} }}; }}")
    yield
    run("nft", "delete table inet soak")


@contextlib.contextmanager
def full(disk):
    run("mount", "-o", f"remount,size={shutil.disk_usage(disk).used + 2**24}", disk)
    run("dd", "if=/dev/zero", f"of={disk}/filler", "bs=1M", check=False)
    yield
    (disk / "filler").unlink()
    run("mount", "-o", "remount,size=4g", disk)


@contextlib.contextmanager
def edited(old, new):
    text = CONFIG.read_text()
    CONFIG.write_text(text.replace(old, new))
    yield
    CONFIG.write_text(text)


FAULTS = [
    *((killed, victim) for victim in VICTIMS),
    *((unreachable, verdict) for verdict in ("drop", "reject")),
    *((full, disk) for disk in DISKS),
    (edited, "[machinetype", "[machinetyp"),
    (edited, "fizzle_seconds", "htcondor_memory = 900\nfizzle_seconds"),
]


def resident_kb(pattern):
    return int(run("ps", "-o", "rss=", "-p", wait_for(lambda: processes(pattern))[0]).stdout)


@pytest.fixture(scope="module", params=[(30, 3), pytest.param((2000, 12), marks=pytest.mark.slow)], ids=str)
def soak(request, image):
    machines, pause = request.param
    for disk in DISKS:
        disk.mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "size=4g,mode=755", "small", disk)
    # A lease this short lets the schedd give up on a killed startd within the test.
    pool = SitePool(f"{EVENT_LOG_CONFIG}\nJOB_DEFAULT_LEASE_DURATION = 20\nALIVE_INTERVAL = 5")
    experiments = {"plain": Experiment(), "contained": Experiment()}
    try:
        pool.start()
        yield play(pool, experiments, image, machines, pause)
    except BaseException:
        print(snapshot())
        raise
    finally:
        pool.stop()
        for disk in DISKS:
            run("umount", "-l", disk)


def play(pool, experiments, image, machines, pause):
    keys = {"backoff_seconds": 2, "fizzle_seconds": 30, "user_data_option_key": SECRET}
    keys |= {"htcondor_max_machines": 2 if machines < 100 else 6, "grace_seconds": 2}
    models = {"plain": {}, "contained": {"machine_model": "singularity", "root_image": image}}
    for experiment in experiments.values():
        experiment.template = PILOT
        experiment.add_tasks(10 * machines + 1000, 1)
    sections = [
        pool.machinetype(name, user_data=f"{experiments[name].url}/user_data", **keys, **model)
        for name, model in models.items()
    ]
    settings = {"gocdb_sitename": "EXAMPLE", "hs06_per_processor": 10, "apel_interval_seconds": 10}
    pool.configure(*sections, **settings)

    def taken():
        return [experiment.total - len(experiment.waiting) for experiment in experiments.values()]

    wait_for(lambda: all(taken()))
    faults, sizes = random.Random(1).sample(FAULTS, len(FAULTS)), []
    for number, (fault, *arguments) in enumerate(itertools.cycle(faults)):
        if number >= len(faults) and sum(taken()) >= machines / 2:
            break
        with fault(*arguments):
            time.sleep(pause)
    # Kills reset memory, so growth is looked for in the second half, which is calm.
    before = taken()
    wait_for(lambda: all(now > then + 3 for now, then in zip(taken(), before, strict=True)), 300)
    while not sizes or sum(taken()) < machines:
        sizes.append([resident_kb(daemon) for daemon in VICTIMS[:4]])
        time.sleep(pause)

    pool.configure(*sections, **settings, draining="yes")
    wait_for(lambda: not pool.queue("JobStatus != 4 || RoutedFromJobId isnt undefined"), 300)
    print(f"{len(logged_runs())} machines, {number} faults, resident kB from {sizes[0]} to {sizes[-1]}")
    return SimpleNamespace(pool=pool, sizes=sizes)


def test_no_process_or_sandbox_is_left(soak):
    assert wait_for(lambda: not processes("vacuum-supervisor|^pasta|apptainer|/user_data|condor_starter"))
    assert wait_for(lambda: not list(Path("/var/lib/condor/execute").glob("dir_*")))


def test_no_type_is_left_with_a_fault(soak):
    assert [soak.pool.state(name).fault for name in ("plain", "contained")] == [None, None]
    assert run("grep", "-rl", "Traceback", site.LOG_DIR, "/var/log/condor", check=False).stdout == ""


def test_no_secret_is_in_any_ad_log_or_history(soak):
    assert run("grep", "-rlF", SECRET, "/var/log", "/var/spool/condor", check=False).stdout == ""


def test_memory_is_flat(soak):
    settled, last = soak.sizes[len(soak.sizes) // 4], soak.sizes[-1]
    assert all(after <= 1.1 * before for before, after in zip(settled, last, strict=True))


def test_accounting_has_each_machine_of_the_event_log_once(soak):
    wait_for(lambda: vacuum("apel", check=False).returncode == 0)
    records, runs = Server().receive(site.APEL_DIR / "outgoing").rows("jobs"), logged_runs()
    recorded = {cluster_of(record): record for record in records}
    assert len(recorded) == len(records)
    assert recorded.keys() == runs.keys()
    ended = {cluster: logged for cluster, logged in runs.items() if "cpu" in logged}
    assert sum(recorded[cluster]["CpuDuration"] for cluster in ended) == sum(
        round(max(logged["cpu"], logged.get("guest_cpu", 0))) for logged in ended.values()
    )
