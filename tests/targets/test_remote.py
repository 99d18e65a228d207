"""Machines on a real Slurm, here and behind a real sshd, and in a second HTCondor pool."""

import json
import os
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest

from tests.cluster.clusters import Cluster
from tests.cluster.experiment import ExperimentPool
from tests.support import manual
from tests.support.commands import run, vacuum, wait_for
from tests.support.pool import outcome
from tests.support.slurm import HOME, LOGIN, QUICK_GRID, authorize, slurm_jobs, slurm_site
from vacuum import site
from vacuum.pressure.state import load_state

pytestmark = pytest.mark.cluster

SECRET = "an-experiments-key"
WITH_A_STARTD = {
    "_condor_DAEMON_LIST": "MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD",
    "_condor_EXECUTE": "$(LOCAL_DIR)/jobs",
    "_condor_ALLOW_ADVERTISE_STARTD": "user@vo",
    "_condor_RUNBENCHMARKS": "false",
    "_condor_DISK": "100000000",
}


@pytest.fixture(scope="module")
def pool(start_pool):
    with slurm_site():
        yield start_pool(QUICK_GRID)


@pytest.fixture(scope="module")
def first_attempt(pool):
    """It has no login yet."""
    names = {"ann@login.example.edu": LOGIN, "short": "main"}
    first = manual.run("targets", "vacuum target add campus", names, check=False)
    authorize(first.stdout)
    manual.run("targets", "vacuum target check", {"NAME": "campus"})
    return first


@pytest.fixture(scope="module")
def scenario(pool, first_attempt, image):
    options = "--batch slurm --max-job-seconds 600 --core-hours 0.3"
    manual.run("targets", "vacuum target add NAME", {"NAME": "here", "...": options})
    vacuum("target", "add", "stalled", "--batch", "slurm", "--queue", "stalled", "--full-seconds", 5)
    vacuum("target", "add", "typo", "--batch", "slurm", "--queue", "nonesuch")
    vacuum("target", "add", "dead", "--batch", "slurm", "--login", "guest@127.0.0.1:2223", check=False)
    container = {"machine_model": "singularity", "root_image": image, "user_data_option_key": SECRET}
    sleep = "sleep 6; say 300 $(cat $JOBFEATURES/wall_limit_secs)"
    pool.configure(
        pool.machinetype("dry", "say 300 No work for $(id -un)", htcondor_targets="Campus", htcondor_cpus=3),
        pool.machinetype(
            "done", "say 200 ok", htcondor_targets="campus", htcondor_max_machines=1, **container
        ),
        pool.machinetype("killed", "kill -9 $PPID", htcondor_targets="campus"),
        pool.machinetype("capped", sleep, htcondor_targets="here"),
        pool.machinetype("spilt", "say 300 $(id -un)", htcondor_targets="stalled, campus"),
        pool.machinetype("refused", "say 300 ran", htcondor_targets="typo"),
        pool.machinetype("stuck", "say 300 ran", htcondor_targets="dead"),
        pool.machinetype("diverted", "say 300 ran", htcondor_targets="dead local"),
        pool.machinetype("misspelt", "say 300 ran", htcondor_targets="campsu"),
    )


def ended(pool, name):
    return wait_for(lambda: pool.ended(name), 240)[0]


def verdicts(name):
    """Whether the router's failure test was true, for each machine that the type's route has finished."""
    log = Path("/var/log/condor/JobRouterLog").read_text()
    finished = re.findall(rf"(src=\S+route=Vacuum_{name}_\d+\)): finalized job", log)
    return [f"{job}: JobFailureTest is true" in log for job in finished]


def targets():
    return json.loads(
        manual.run("targets", "vacuum target list [--json]", optional=True, user="user").stdout
    )["targets"]


def why(name):
    return json.loads(vacuum("why", name, "--json").stdout)


def test_adding_a_target_shows_its_key_and_says_why_the_login_fails(first_attempt):
    assert re.fullmatch(r"ssh-ed25519 \S+ vacuum-campus@testbed.example.org\n", first_attempt.stdout)
    assert first_attempt.returncode == 1
    assert re.search(f"cannot log in to {LOGIN}: .*Permission denied", first_attempt.stderr)
    shown = manual.output("targets", "vacuum target add campus", {"ann@login.example.edu": LOGIN})
    assert first_attempt.stderr.startswith(shown.partition("ssh-ed25519")[0])
    key = manual.run("targets", "vacuum target key", {"NAME": "campus"}, user="user")
    assert key.stdout == first_attempt.stdout
    assert run("cat", site.TARGET_DIR / "campus/key", user="user", check=False).returncode


def test_an_outcome_comes_home_over_ssh_though_slurm_reports_exit_code_0(pool, scenario):
    machine = ended(pool, "dry")
    assert (outcome(machine), machine["ExitCode"]) == ("300 No work for guest", 0)
    assert wait_for(lambda: verdicts("dry")) == [True]
    assert wait_for(lambda: pool.state("dry").outcomes) == {3: 1}


def test_a_container_that_did_work_is_a_success_and_more_follow(pool, scenario):
    assert outcome(ended(pool, "done")) == "200 ok"
    assert wait_for(lambda: len(verdicts("done")) >= 2)
    assert not any(verdicts("done"))


def test_slurm_is_asked_for_the_machines_size_and_for_no_second_run(pool, scenario):
    ended(pool, "dry")
    (job,) = [job for job in slurm_jobs() if job["NumCPUs"] == "3"]
    assert (job["MinMemoryNode"], job["TimeLimit"], job["Requeue"]) == ("6G", "1-00:10:00", "0")


def test_a_missing_outcome_is_a_failure(pool, scenario):
    machine = ended(pool, "killed")
    assert (outcome(machine), machine["ExitCode"]) == ("500 Remote queue: no outcome came back", 0)
    assert wait_for(lambda: verdicts("killed")) == [True]


def test_a_local_slurm_runs_a_machine_whose_lifetime_fits_its_limit(pool, scenario):
    machine = ended(pool, "capped")
    assert 400 < int(machine["ChirpShutdownMessage"]) <= 510
    assert 6 <= machine["RemoteWallClockTime"] < 100
    assert {"ChirpGuestCpuSeconds", "ChirpMachineUUID", "ChirpTemplateHash"} <= machine.keys()


def test_core_hours_are_counted_and_capped(pool, scenario):
    seconds = ended(pool, "capped")["RemoteWallClockTime"]

    def used():
        return targets()["here"]["core_hours_used"]

    assert wait_for(lambda: used() == pytest.approx(seconds / 3600))
    manual.run("targets", "vacuum target set NAME", {"NAME": "here", "...": "--core-hours 0.167"})
    assert "target here: its 0.167 core-hours leave no room" in wait_for(lambda: pool.state("capped").fault)


def test_a_probe_spills_to_the_second_target_when_the_first_is_full(pool, scenario):
    machine = ended(pool, "spilt")
    assert (machine["VacuumTarget"], outcome(machine)) == ("campus", "300 guest")
    assert wait_for(lambda: pool.history('VacuumTarget == "stalled" && RoutedFromJobId isnt undefined'))
    assert slurm_jobs("--states=pending", "--partition=stalled") == []


def test_a_queue_that_refuses_jobs_gives_its_cause_and_backs_off(pool, scenario):
    wait_for(lambda: pool.state("refused").targets["typo"].backoff.failures >= 2)
    state = pool.state("refused")
    assert re.match("500 Remote queue: .*nvalid partition", state.messages[0][1])
    assert state.messages[1][0] - state.messages[0][0] >= 6


def test_an_unreachable_target_gives_its_cause_and_backs_off(pool, scenario):
    wait_for(lambda: load_state(site.PRESSURE_DIR).targets["dead"].failures >= 3)
    backoff = load_state(site.PRESSURE_DIR).targets["dead"]
    assert backoff.until - backoff.since == pytest.approx(6 * 2 ** (backoff.failures - 1))
    assert re.match("target dead: cannot log in to .*Connection refused", why("stuck")["detail"])
    assert "Connection refused" in manual.run("troubleshooting", "vacuum target list").stdout
    assert pool.queue('VacuumTarget == "dead"') == pool.history('VacuumTarget == "dead"') == []


def test_a_type_passes_over_an_unreachable_target(pool, scenario):
    assert "VacuumTarget" not in ended(pool, "diverted")


def test_a_misspelt_target_harms_only_its_type(pool, scenario):
    assert "no target is named 'campsu'; did you mean campus?" in why("misspelt")["detail"]


def test_a_group_names_targets_or_groups_with_an_order(scenario):
    manual.run("targets", "vacuum target group hpc", {"national": "here"})
    names = {"NAME": "all", "MEMBER...": "local hpc", "fill|balance": "fill"}
    manual.run("targets", "vacuum target group NAME", names, user="vacuum")
    assert {
        name: (each["members"], each["order"]) for name, each in targets().items() if each.get("members")
    } == {
        "hpc": (["campus", "here"], "balance"),
        "all": (["local", "hpc"], "fill"),
    }


def test_the_site_keeps_one_bundle_and_no_key(pool, scenario):
    assert SECRET not in json.dumps(pool.queue() + pool.history())
    pool.configure()
    wait_for(lambda: not pool.queue('VacuumTarget == "campus" && RoutedFromJobId isnt undefined'))
    assert len(list(HOME.glob(".htcondor-vacuum/*/bin/python3"))) == 1
    assert list(HOME.rglob("machine.spec")) == []


def test_a_cluster_spans_the_pool_and_slurm_and_leaves_no_job_in_either(pool, first_attempt):
    pool.configure()
    vacuum("target", "set", "local", "--full-seconds", 10)
    of_killed_jobs = set(Path("/tmp").glob("vacuum-*/machine"))
    cluster = Cluster(pool, "wide", size=2, cpus=10, targets="local campus")  # The pool has 16 processors.
    cluster.create()
    wait_for(lambda: len(cluster.running("worker")) == 2, 180)
    assert {ad.get("VacuumTarget") for ad in cluster.running("worker")} == {None, "campus"}
    wait_for(lambda: len(cluster.slots()) == 2, 180)
    near = "|".join(entry.name[:8] for entry in site.QUARANTINE_DIR.glob("*-*"))
    elsewhere = f'requirements=!regexp("{near}", TARGET.Name)'
    job = f"condor_submit -terse executable=/bin/true '{elsewhere}' -queue 1 </dev/null"
    job_id = cluster.shell(job).stdout.split()[0]
    wait_for(
        lambda: cluster.shell(f"condor_q {job_id} -af JobStatus ExitCode").stdout.split() == ["4", "0"], 120
    )
    assert run("pgrep", "-u", "guest", "-f", "condor_startd").stdout
    vacuum("cluster", "delete", "wide")
    wait_for(lambda: not cluster.jobs() and not slurm_jobs("--states=pending,running,completing"))
    assert set(Path("/tmp").glob("vacuum-*/machine")) == of_killed_jobs


@pytest.mark.slow
def test_a_purged_bundle_is_installed_again(pool, first_attempt):
    pool.configure(section := pool.machinetype("first", "say 300 ran", htcondor_targets="campus"))
    ended(pool, "first")
    (bundle,) = HOME.glob(".htcondor-vacuum/*/bin/python3")
    wait_for(lambda: not run("pgrep", "-u", "guest", check=False).stdout)
    shutil.rmtree(bundle.parents[1])
    pool.configure(section, pool.machinetype("second", "say 300 ran", htcondor_targets="campus"))
    assert outcome(ended(pool, "second")) == "300 ran"
    assert pool.state("second").messages[0][1] == "500 Remote queue: campus cannot be reached"


def test_another_pool_runs_a_machine_from_the_bundle_that_the_job_brings(pool):
    with mock.patch.dict(os.environ, WITH_A_STARTD):
        other = ExperimentPool()
    with other:
        schedd = other.run("condor_status", "-schedd", "-af", "Name").stdout.strip()
        place, cache = ("--schedd", schedd, "--pool", other.address), other.directory / "cache"
        forged = ("--token", other.forged_token_file())
        refusal = vacuum("target", "add", "friend", *place, "--directory", cache, *forged, check=False)
        assert f"cannot submit to {schedd}" in refusal.stderr
        (token := other.directory / "token").write_text(
            other.run("condor_token_create", "-identity", "user@vo").stdout
        )
        vacuum("target", "set", "friend", "--token", token)
        vacuum("target", "check", "friend")
        pool.configure(pool.machinetype("abroad", "say 600 Broken for $(id -un)", htcondor_targets="friend"))
        assert outcome(ended(pool, "abroad")) == "600 Broken for user"
        assert wait_for(lambda: verdicts("abroad")) == [True]
        assert len(list(cache.glob("*/bin/python3"))) == 1
        (job,) = wait_for(lambda: other.ads("condor_history"))
        assert not job.get("VacuumMachineType")
    pool.configure()
    wait_for(
        lambda: manual.run("targets", "vacuum target remove", {"NAME": "friend"}, check=False).returncode == 0
    )
    assert "friend" not in targets()
    assert list(Path("/home/vacuum/.condor/tokens.d").iterdir()) == []
