"""The drop-in's periodic accounting on a real pool, held against HTCondor's event log."""

import pytest

from tests.accounting.apel import Server
from tests.support.commands import run, vacuum, wait_for
from tests.support.eventlog import EVENT_LOG_CONFIG, cluster_of, logged_runs
from vacuum import site
from vacuum.accounting.health import read_health
from vacuum.testbed.pool import LOG

pytestmark = pytest.mark.pool

SITE_CONFIG = f"""{EVENT_LOG_CONFIG}
ApelSpecs = [ HEPscore23 = 14.2 ]
STARTD_ATTRS = $(STARTD_ATTRS) ApelSpecs
"""
NAMES = ("succeeds", "fizzles", "evicted", "removed")
# Two seconds of CPU time however loaded the host is.
WORK = """python3 -c 'import time
while time.process_time() < 2: pass'"""


@pytest.fixture(scope="module")
def pool(start_pool):
    pool = start_pool(SITE_CONFIG)
    started = f"touch {pool.directory}/##user_data_machinetype##.started"
    scripts = (f"{WORK}; say 200 done", "sleep 1", f"{WORK}; {started}; sleep 600", f"{started}; sleep 600")
    sections = [
        pool.machinetype(name, script, accounting_fqan=f"/{name}", htcondor_max_machines=1)
        for name, script in zip(NAMES, scripts, strict=True)
    ]
    sections.append(pool.machinetype("unmatched", "true", htcondor_requirements="false"))
    settings = {"apel_interval_seconds": 2, "vac_space": "vac.example.org"}
    pool.configure(*sections, **settings)
    run("condor_reconfig")
    pool.submit("executable = /bin/true\nqueue")

    # Machines of a type that has work keep coming, so the site is drained once the first has ended.
    wait_for(lambda: all((pool.directory / f"{name}.started").exists() for name in NAMES[2:]))
    run("condor_vacate_job", pool.running("evicted")[0]["ClusterId"])
    run("condor_rm", pool.running("removed")[0]["RoutedFromJobId"])
    for name in NAMES:
        pool.first_ended(name)
    pool.configure(**settings)
    wait_for(lambda: not pool.queue("JobStatus != 4 || RoutedFromJobId isnt undefined"))
    run("condor_rm", "-all", check=False)  # Completed sources, which would stay for a minute.
    wait_for(lambda: not pool.queue())

    pool.machines = {ad["GlobalJobId"]: ad for name in NAMES for ad in pool.ended(name)}
    wait_for(lambda: (health := read_health()) and health.waiting_jobs == len(pool.machines))
    pool.spooled_unnamed = list(site.APEL_DIR.glob("outgoing/*"))
    pool.configure(gocdb_sitename="EXAMPLE-SITE", **settings)
    wait_for(lambda: read_health().waiting_jobs == 0)
    pool.server = Server().receive(site.APEL_DIR / "outgoing")
    return pool


def test_nothing_is_published_until_the_site_has_a_name(pool):
    assert pool.spooled_unnamed == []
    assert "wait in the ledger until gocdb_sitename is set" in (site.LOG_DIR / "apel.log").read_text()


def test_each_machine_in_the_event_log_has_one_record(pool):
    records = pool.server.received["jobs"]
    users = {ad["ClusterId"] for ad in pool.history('Owner == "user"')}
    assert sorted(map(cluster_of, records)) == sorted(logged_runs().keys() - users)
    assert {record["FQAN"] for record in records} == {f"/{name}" for name in NAMES}
    assert [row["NumberOfJobs"] for row in pool.server.rows("sync")] == [len(records)]


def test_wall_time_is_the_event_logs(pool):
    runs = logged_runs()
    for record in pool.server.received["jobs"]:
        logged = runs[cluster_of(record)]
        # The log has no event for the shadow's start and exit, between which the schedd counts.
        assert -1 <= record["WallDuration"] - (logged["end"] - logged["start"]) <= 5
        assert record["StartTime"] <= logged["start"]


def test_cpu_time_is_the_event_logs_and_includes_the_guests(pool):
    runs, records = logged_runs(), pool.server.received["jobs"]
    logged = [runs[cluster_of(record)] for record in records]
    assert [r["CpuDuration"] for r in records] == [round(max(run["cpu"], run["guest_cpu"])) for run in logged]
    assert all(r["CpuDuration"] >= 2 for r in records if r["Queue"] == "evicted")
    assert any(r["CpuDuration"] >= 2 for r in records if r["Queue"] == "succeeds")


def test_the_benchmark_is_the_nodes(pool):
    assert {(r["ServiceLevelType"], r["ServiceLevel"]) for r in pool.server.rows("jobs")} == {
        ("HEPscore23", 14.2)
    }


def test_the_schedd_keeps_a_week_of_history(pool):
    assert "Number of rotated history files is: 258" in (LOG / "SchedLog").read_text()


def test_the_check_needs_no_options(pool):
    assert f" {len(pool.machines)} " in vacuum("apel", "check").stdout
