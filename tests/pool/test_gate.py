"""The routes, with the pressure script run by hand."""

import json
from pathlib import Path

import pytest

from tests.support.commands import run, vacuum, wait_for
from vacuum import site

pytestmark = pytest.mark.pool

SUBMIT_200 = """
import sys
from pathlib import Path
from vacuum.config.load import load_config
from vacuum.pressure import jobs
from vacuum.pressure.schedd import Queue

config, queue = load_config(Path(sys.argv[1])), Queue()
spec = Path("/var/lib/htcondor-vacuum/pressure/private/types/busy/machine.spec")
queue.submit(jobs.describe(config.machinetypes["busy"], config.settings, spec, queue.uid_domain), 200)
"""


@pytest.fixture(scope="module")
def pool(start_pool):
    # The limit of 20 offers a round, which gated jobs could use up.
    pool = start_pool("SCHEDD.SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = true\nCLAIM_WORKLIFE = 0")
    pool.config = pool.directory / "vacuum.conf"
    pool.configure(
        pool.machinetype("busy", "sleep 1; say 200 Done", htcondor_max_machines=3), path=pool.config
    )
    vacuum("pressure", "--once", "--config", pool.config)
    wait_for(pool.routes)
    return pool


def test_vacuum_routes_prints_what_is_in_force(pool):
    assert vacuum("routes", "--config", pool.config).stdout == (site.STATE_DIR / "routes.conf").read_text()


def test_200_gated_jobs_do_not_starve_routed_ones(pool):
    run("python", "-Pc", SUBMIT_200, pool.config, user="vacuum")
    wait_for(lambda: len(pool.ended("busy")) >= 8)
    assert len(pool.queue("JobStatus == 1 && RoutedFromJobId is undefined")) > 150
    run("condor_rm", "vacuum")


def test_another_user_cannot_have_a_job_accounted_as_a_machine(pool):
    label = '+VacuumMachineType = "busy"'
    submissions = (
        f"{label}\nqueue",
        '+vacuummachinetype = JobStatus == 4 ? "busy" : undefined\nqueue',
        "+VacuumMachineType = $(name)\nqueue name in undefined, Owner",
        f"max_materialize = 1\n{label}\nqueue 2",
        "max_materialize = 1\n+VacuumMachineType = $(name)\nqueue name in undefined, Owner",
    )
    for lines in submissions:
        pool.submit(f"executable = /bin/true\n{lines}")
    job = pool.submit("executable = /bin/true\nhold = true\nqueue").split()[0]
    assert run("condor_qedit", job, "VacuumMachineType", '"busy"', user="user", check=False).returncode
    run("condor_release", job)
    wait_for(lambda: len(pool.history('Owner == "user"')) == 9)
    assert pool.history('Owner == "user" && VacuumMachineType isnt undefined') == []


def test_nor_pass_the_gate_where_the_site_has_dropped_that_rule(pool):
    (lax := Path("/etc/condor/config.d/zz-lax.conf")).write_text("JOB_TRANSFORM_NAMES =\n")
    run("condor_reconfig", "-schedd")
    wait_for(lambda: "Vacuum" not in run("condor_config_val", "-schedd", "JOB_TRANSFORM_NAMES").stdout)
    lax.unlink()
    pool.submit(
        'executable = /bin/true\nrequirements = false\n+VacuumMachineType = "busy"\n'
        "+VacuumRequirements = true\nqueue"
    )
    before = len(pool.ended("busy"))
    run("python", "-Pc", SUBMIT_200.replace("200", "1"), pool.config, user="vacuum")
    wait_for(lambda: len(pool.ended("busy")) > before)
    assert [
        ad.get("RoutedToJobId") for ad in pool.queue('Owner == "user" && VacuumMachineType == "busy"')
    ] == [None]


def test_a_bad_config_leaves_the_last_good_routes(pool):
    for text in ("[machinetyp busy]\n", "[machinetype busy]\nbackoff_seconds = soon\n", "[settings]\n@end\n"):
        pool.config.write_text(text)
        result = vacuum("pressure", "--once", "--config", pool.config, check=False)
        assert result.returncode == 1
        assert f"{pool.config}:" in result.stderr
        assert [
            route["machinetype"] for route in json.loads((site.PRESSURE_DIR / "routes.json").read_text())
        ] == ["busy"]


def test_the_writer_takes_nothing_but_names_and_numbers(pool):
    request, before = site.PRESSURE_DIR / "routes.json", (site.STATE_DIR / "routes.conf").read_text()
    (route,) = json.loads(request.read_text())
    request.write_text(json.dumps([route | {"machinetype": "x\n@route\nSTART = false"}]))
    wait_for(
        lambda: (
            "the last good routes stay in force" in Path("/var/log/condor/VacuumRouteWriterLog").read_text()
        )
    )
    assert (site.STATE_DIR / "routes.conf").read_text() == before
    assert pool.routes() == [f"Vacuum_busy_{route['generation']}"]
