"""How a glide-in ends. Each runs by `vacuum run`, side by side, for one experiment's pool."""

import subprocess
import types

import pytest

from tests.cluster.experiment import ExperimentPool
from tests.support.commands import processes, wait_for
from tests.support.pool import section
from vacuum.demo.image import build_image

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def scene():
    with ExperimentPool() as experiment:
        image = build_image(experiment.directory / "image")
        (image / "etc/os-release").write_text("ID=tiny\nVERSION_ID=1.2\n")
        machinetypes = {
            "idle": {"glidein_idle_seconds": 2},
            "retiring": {"max_wallclock_seconds": 600, "glidein_retire_seconds": 515},
            "overrun": {"max_wallclock_seconds": 35, "glidein_retire_seconds": 0},
            "stopped": {},
            "contained": {"environment_os": "tiny 1", "environment_image": image},
            "open": {"glidein_isolation": "no"},
        }
        usual = {"glidein_pool": experiment.address, "glidein_token_file": experiment.token_file()}
        config = experiment.directory / "vacuum.conf"
        config.write_text(
            "".join(section(f"machinetype {n}", **usual | keys) for n, keys in machinetypes.items())
        )

        def submit(name, script, more=""):
            experiment.submit(name, script, more=f'requirements = regexp("@{name}-", Name)\n{more}')

        # Outlasts the time of retirement, which it reads from its slot.
        retirement = "$(awk '/^GLIDEIN_ToRetire/ { print $3 }' $_CONDOR_MACHINE_AD)"
        submit("retiring", f"while [ $(date +%s) -lt $(({retirement} + 3)) ]; do sleep 1; done; echo done")
        experiment.submit("too-long", "echo ran", more="+MaxRuntime = 1000000")
        submit("overrun", "sleep 600")
        submit("stopped", "sleep 601")
        submit("contained", ". /etc/os-release; echo $ID $(pwd -P | grep -c scratch)")
        submit("open", f"ls {config}")
        machines = {
            name: subprocess.Popen(
                ["vacuum", "run", name, "--config", config], stdout=subprocess.PIPE, text=True
            )
            for name in machinetypes
        }

        def job(name):
            return experiment.ads("condor_q", "-constraint", f'regexp("/{name}.sh$", Cmd)')[0]

        def message(name):
            return machines[name].communicate(timeout=120)[0].strip()

        yield types.SimpleNamespace(**locals())
        for machine in machines.values():
            machine.terminate()
            machine.communicate()


def test_with_no_job_it_reports_no_work(scene):
    assert scene.message("idle") == "300 No jobs for this glide-in"


def test_jobs_run_in_the_container_when_the_node_has_another_system(scene):
    assert scene.experiment.output("contained") == "tiny 1"


def test_without_isolation_a_job_sees_the_node(scene):
    assert scene.experiment.output("open") == str(scene.config)


def test_when_the_host_stops_it_the_job_goes_back_to_the_queue(scene):
    wait_for(lambda: processes("^sleep 601"))
    scene.machines["stopped"].terminate()
    assert scene.message("stopped") == "100 Stopped at the host's request"
    wait_for(lambda: scene.job("stopped")["JobStatus"] == 1)
    assert scene.experiment.slots("stopped") == []


def test_a_job_that_runs_at_retirement_finishes(scene):
    assert scene.message("retiring") == "200 Ran 1 job, and retired"
    assert scene.experiment.output("retiring") == "done"


def test_it_ends_by_itself_before_its_deadline(scene):
    assert scene.message("overrun") == "200 Ran 1 job, and retired"
    wait_for(lambda: scene.job("overrun")["JobStatus"] == 1)


def test_a_job_that_says_it_needs_longer_does_not_start(scene):
    assert not scene.job("too-long").get("NumShadowStarts")
