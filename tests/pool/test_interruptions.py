"""Machines that are evicted, removed, held or killed."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.pool import PRINT_FORMAT, outcome

pytestmark = pytest.mark.pool

NAMES = ("evicted", "evicted-fast", "removed", "copy-removed", "held", "killed", "refused", "lost")


@pytest.fixture(scope="module")
def pool(start_pool, image):
    # The node accepts a match for this type, and refuses to start the job.
    pool = start_pool('START = TARGET.VacuumMachineType =!= "refused" || TARGET.JobStatus =!= 2')
    script = f"""echo >>{pool.directory}/##user_data_machinetype##.starts
        trap 'touch {pool.directory}/##user_data_machinetype##.asked; exit' TERM
        sleep 600 & wait"""
    pool.sections = [pool.machinetype(name, script, fizzle_seconds=600) for name in NAMES]
    contained = {"machine_model": "singularity", "root_image": image}
    pool.sections.append(pool.machinetype("contained", "sleep 611", **contained))
    pool.configure(*pool.sections)
    return pool


def started(pool, name):
    wait_for((pool.directory / f"{name}.starts").exists)
    (copy,) = pool.running(name)
    return copy, f"{copy['ClusterId']}.{copy['ProcId']}"


def assert_retired_after_one_start(pool, name):
    wait_for(lambda: not pool.queue(f'VacuumMachineType == "{name}" && JobStatus != 4'))
    assert (pool.directory / f"{name}.starts").read_text() == "\n"
    assert [machine["NumShadowStarts"] for machine in wait_for(lambda: pool.ended(name))] == [1]


def supervisor_of(machine):
    for pid in processes("bin/vacuum-supervisor"):
        if machine["GlobalJobId"] in Path(f"/proc/{pid}/cwd/.job.ad").read_text():
            return pid
    return None


def test_an_evicted_machine_stops_cleanly_and_never_runs_again(pool):
    run("condor_vacate_job", started(pool, "evicted")[1])
    assert_retired_after_one_start(pool, "evicted")
    assert (pool.directory / "evicted.asked").exists()
    assert outcome(pool.first_ended("evicted")) == "100 Stopped at the host's request"
    table = ("condor_history", "-wide", "-pr", PRINT_FORMAT, "-constraint", 'VacuumMachineType == "evicted"')
    (row,) = wait_for(lambda: run(*table).stdout.strip().splitlines()[1:])
    assert row.endswith("X      100 Stopped at the host's request")


def test_a_machine_that_is_evicted_with_no_notice_never_runs_again(pool):
    run("condor_vacate_job", "-fast", started(pool, "evicted-fast")[1])
    assert_retired_after_one_start(pool, "evicted-fast")
    ((_, message),) = pool.state("evicted-fast").messages
    assert message.startswith("100 Evicted: ")
    assert pool.state("evicted-fast").memory.mode == "dry"
    assert outcome(pool.first_ended("evicted-fast")) == message


def test_a_refused_claim_counts_against_the_node_and_not_the_experiment(pool):
    ((_, message),) = wait_for(lambda: pool.state("refused").messages)
    assert message.startswith("100 Not started: ")
    memory = pool.state("refused").memory
    assert (memory.mode, [record.failures for record in memory.nodes.values()]) == ("dry", [1])
    assert "did not show whether there is work" in vacuum("why", "refused").stdout


def test_a_lost_machine_counts_against_the_node_and_not_the_experiment(pool):
    starter = run("ps", "-o", "ppid=", "-p", supervisor_of(started(pool, "lost")[0])).stdout
    os.kill(int(starter), signal.SIGKILL)
    assert_retired_after_one_start(pool, "lost")
    ((_, message),), memory = pool.state("lost").messages, pool.state("lost").memory
    assert message.startswith("700 Lost: ")
    assert (memory.mode, [record.failures for record in memory.nodes.values()]) == ("dry", [1])


def test_removing_the_listed_id_stops_the_machine_cleanly(pool):
    run("condor_rm", started(pool, "removed")[0]["RoutedFromJobId"])
    assert_retired_after_one_start(pool, "removed")
    assert (pool.directory / "removed.asked").exists()
    assert outcome(pool.first_ended("removed")) == "100 Stopped at the host's request"


def test_removing_only_the_copy_does_not_route_the_source_again(pool):
    _, copy_id = started(pool, "copy-removed")
    wait_for(lambda: pool.queue(f'RoutedToJobId == "{copy_id}" && JobStatus == 2'))
    run("condor_rm", copy_id)
    assert_retired_after_one_start(pool, "copy-removed")


def test_a_held_machine_is_cleared(pool):
    run("condor_hold", started(pool, "held")[1])
    assert_retired_after_one_start(pool, "held")
    assert pool.state("held").memory.mode == "dry"


def test_the_exit_hook_reports_a_killed_supervisor(pool):
    os.kill(supervisor_of(started(pool, "killed")[0]), signal.SIGKILL)
    assert outcome(pool.first_ended("killed")) == "700 Supervisor killed by signal 9"
    assert_retired_after_one_start(pool, "killed")


def test_a_container_dies_with_its_supervisor(pool):
    wait_for(lambda: processes("^sleep 611"))
    os.kill(supervisor_of(pool.running("contained")[0]), signal.SIGKILL)
    assert wait_for(lambda: not processes("^sleep 611") and not processes("^pasta"), 20)


def test_waiting_jobs_follow_the_config(pool):
    def waiting():
        return [
            ad["RequestMemory"] for ad in pool.queue('VacuumMachineType == "unmatched" && JobStatus == 1')
        ]

    for memory in (1000, 3000):
        pool.configure(
            *pool.sections,
            pool.machinetype("unmatched", "true", htcondor_memory=memory, htcondor_requirements="false"),
        )
        wait_for(lambda memory=memory: waiting() == [memory, memory])
    pool.configure(*pool.sections)
    wait_for(lambda: not waiting() and "Vacuum_unmatched_0" not in pool.routes())
    assert not Path("/var/lib/htcondor-vacuum/pressure/private/types/unmatched/machine.spec").exists()
