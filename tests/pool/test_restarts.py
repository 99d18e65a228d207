"""Killing the submit host's daemons in mid-run."""

import os
import signal
from collections import Counter

import pytest

from tests.support.commands import processes, run, wait_for
from vacuum import site
from vacuum.demo.experiment import Experiment

pytestmark = pytest.mark.pool

LIMIT = 6


def test_kills_double_nothing_and_do_not_stall_the_type(start_pool):
    pool, experiment = start_pool(), Experiment()
    # A pilot takes one task, so machines keep starting and ending throughout.
    # It finishes that task if asked to stop, as when the router gives up on a job while the schedd is down.
    for old, new in (
        (b"$((done + 1))", b"1; break"),
        (b"wget", b"busybox wget"),
        (b"done=0", b"done=0; trap '' TERM"),
    ):
        experiment.template = experiment.template.replace(old, new)
    experiment.add_tasks(48, 4)
    keys = {"user_data_option_boot_seconds": 0, "fizzle_seconds": 3, "htcondor_max_machines": LIMIT}
    pool.configure(pool.machinetype("steady", user_data=f"{experiment.url}/user_data", **keys))

    peak = 0

    def finished(count):
        nonlocal peak
        starters = ",".join(map(str, processes("^condor_starter"))) or "0"
        supervisors = run("pgrep", "-P", starters, "-f", "bin/vacuum-supervisor", check=False).stdout.split()
        peak = max(peak, len(supervisors))
        return len(experiment.finished) >= count

    daemons = ("bin/vacuum pressure", "^condor_job_router", "^condor_schedd", "bin/vacuum-route-writer")
    for number, daemon in enumerate(daemons, start=1):
        wait_for(lambda number=number: finished(9 * number), 150)
        (pid,) = wait_for(lambda daemon=daemon: processes(daemon))
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: finished(48) or not experiment.waiting, 150)
    wait_for(lambda: any(text.startswith("300") for _, text in pool.state("steady").messages))
    wait_for(lambda: not pool.queue("JobStatus != 4 || RoutedFromJobId isnt undefined"), 150)
    experiment.shutdown()

    machines = pool.ended("steady")
    assert len(set(experiment.finished)) == len(experiment.finished)
    assert [
        source for source, count in Counter(m["RoutedFromJobId"] for m in machines).items() if count > 1
    ] == []
    # A message can miss the ad while the shadow is dead, and a machine that is given up may have no outcome.
    codes = Counter(m.get("ChirpShutdownCode", 100 * m.get("ExitCode", 1)) for m in machines)
    given_up = codes[100] + codes[700]
    assert peak <= LIMIT + given_up  # One that has been asked to stop is replaced at once.
    assert codes.keys() <= {100, 200, 300, 700}
    assert "machines are failing" not in (site.LOG_DIR / "pressure.log").read_text()
    # One that is given up before the schedd has reconnected to it is killed, with its task.
    assert codes[200] <= len(experiment.finished) <= 48 <= codes[200] + given_up
    assert max(machine.get("NumJobStarts", 0) for machine in machines) == 1
    assert len(experiment.pilots) <= len(machines)  # Each start has a UUID of its own.
