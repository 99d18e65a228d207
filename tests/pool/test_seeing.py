"""Demand hints, and what the admin is told, with a type in each state."""

import json
import os
import re
import subprocess
import time
from itertools import islice
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.machines import quarantined
from tests.support.web import WebServer

pytestmark = pytest.mark.pool


@pytest.fixture(scope="module")
def pool(start_pool):
    pool = start_pool(f"""{manual.block("accounting", "ApelSpecs")}
        GROUP_NAMES = group_small
        GROUP_QUOTA_group_small = 1
        GROUP_ACCEPT_SURPLUS = false
        CLAIM_PARTITIONABLE_LEFTOVERS = false
    """)
    with WebServer() as pool.web:
        pool.web.pages = {
            "/none": (200, {}, b"0\n"),
            "/lies": (200, {}, b"3\n"),
            "/stale": (200, {}, b"50 %d" % (time.time() - 700)),
            "/old": (200, {"Last-Modified": "Mon, 01 Jun 2015 00:00:00 GMT"}, b"50"),
            "/page": (200, {}, b"<html>7</html>"),
            "/demand": (200, {}, publish_demand(pool.directory, waiting=2)),
        }
        dry, busy = "say '300 No <b>work</b>'", "sleep 600"
        hints = ("none", "lies", "stale", "old", "page", "missing")
        pool.sections = [
            *(pool.machinetype(name, dry, demand_url=f"{pool.web.url}/{name}") for name in hints),
            pool.machinetype("schedd", busy, demand_schedd="testbed.example.org", demand_constraint="Wanted"),
            pool.machinetype("published", busy, demand_url=f"{pool.web.url}/demand"),
            pool.machinetype("dry", dry),
            pool.machinetype("failing", "say 600 Broken"),
            pool.machinetype("probing", busy),
            pool.machinetype("huge", busy, htcondor_cpus=100),
            pool.machinetype("off", busy, target_share=0),
            pool.machinetype("lost", user_data=f"{pool.web.url}/lost"),
            pool.machinetype("capped", busy, fizzle_seconds=1, htcondor_max_machines=2),
            pool.machinetype(
                "small",
                busy,
                fizzle_seconds=1,
                htcondor_accounting_group="group_small.a",
                htcondor_max_machines=3,
            ),
        ]
        pool.configure(*pool.sections)
        yield pool


def publish_demand(directory, waiting):
    line = manual.block("backoff", 'echo "$waiting', {"/var/www/html": directory})
    manual.shell(line, cwd=directory, env={"waiting": str(waiting)})
    return (directory / "demand").read_bytes()


def rows(result):
    return [line.split() for line in result.stdout.splitlines() if line.strip()]


def why(name):
    return json.loads(vacuum("why", name, "--json", user="user").stdout)


def await_cause(name, cause):
    return wait_for(lambda: time.sleep(0.5) or ((told := why(name))["cause"] == cause and told))


@pytest.mark.parametrize(
    ("name", "cause", "detail"),
    [
        ("dry", "backoff", "the last machine found no work; the next probe is due at 20"),
        ("failing", "backoff", "machines are failing"),
        ("probing", "proving", "a probe is running"),
        ("huge", "no-match", "none of the pool's 1 slots could ever match"),
        ("off", "closed", "target_share is 0"),
        ("lost", "template", "404"),
        ("capped", "limit", "htcondor_max_machines is 2"),
        ("small", "quota", "group_small uses 1 of its quota of 1"),
        ("none", "demand", "0 tasks"),
        ("published", "demand", "2 tasks"),
    ],
)
def test_why_names_the_cause(pool, name, cause, detail):
    assert detail in await_cause(name, cause)["detail"]


def test_why_shows_the_last_messages(pool):
    told = manual.run("monitoring", "vacuum why TYPE", {"TYPE": "failing"}, user="user").stdout
    assert told.endswith("  600 Broken\n")


def test_the_status_has_each_types_state_machines_and_last_message(pool):
    def table():
        return {
            name: " ".join(rest)
            for name, *rest in rows(manual.run("monitoring", "vacuum status", user="user"))
        }

    assert wait_for(lambda: table()["capped"] == "has work 2 0")
    assert table()["failing"].endswith(" 0 0 600 Broken")


def test_a_watched_status_is_drawn_again_and_again(pool):
    watch = manual.command("monitoring", "vacuum status", optional=True)
    terminal = os.environ | {"TTY_COMPATIBLE": "1", "TERM": "xterm", "LINES": "100"}
    with manual.running(watch, user="user", env=terminal, stdout=subprocess.PIPE) as process:
        assert len(list(islice((line for line in process.stdout if "capped" in line), 2))) == 2


def test_the_report_has_running_and_ended_machines(pool, public_path):
    manual.run(
        "monitoring",
        "vacuum report",
        optional=True,
        user="user",
        cwd=public_path,
        env={"HOME": str(public_path)},
    )
    page = (public_path / "vacuum-report.html").read_text()
    assert [words for words in ("<svg", "capped", "failing", "Broken") if words not in page] == []


@pytest.mark.parametrize(
    ("name", "note", "starts"),
    [
        ("lies", "machines have contradicted", 3),
        ("stale", "is stale", 1),
        ("old", "is stale", 1),
        ("page", "does not give a number", 1),
        ("missing", "status 404", 1),
    ],
)
def test_a_bad_hint_falls_back_to_probing(pool, name, note, starts):
    assert note in await_cause(name, "backoff")["notes"][0]
    assert 1 <= len(wait_for(lambda: pool.ended(name))) <= starts


def test_a_hint_of_no_work_means_no_probe(pool):
    assert pool.queue('VacuumMachineType == "none"') == pool.ended("none") == []


def test_starts_follow_a_schedds_idle_jobs(pool):
    assert pool.running("schedd") == []
    pool.submit("executable = /bin/true\nrequirements = false\n+Wanted = ProcId < 2\nqueue 5")
    wait_for(lambda: len(pool.running("schedd")) == 2)
    assert await_cause("schedd", "demand")["detail"] == "its hint says that 2 tasks are waiting"


def test_the_metrics_and_alerts_pass_promtool(pool):
    metrics = manual.run("monitoring", "vacuum metrics", user="user").stdout
    run("promtool", "check", "metrics", input=metrics)
    run("promtool", "check", "rules", manual.ROOT / "examples/alerts.yml")
    assert {
        'vacuum_machines{machinetype="capped",phase="running"} 2.0',
        'vacuum_outcomes_total{code="6xx",machinetype="failing"} 1.0',
        'vacuum_fault{machinetype="lost",part="config"} 1.0',
        "vacuum_schedd_up 1.0",
    } <= set(metrics.splitlines())


def test_the_metrics_go_to_a_file_or_are_served_on_loopback(pool, public_path):
    (file := public_path / "vacuum.prom").write_text("old")
    manual.run("monitoring", "vacuum metrics --output", {"FILE": file}, user="user")
    assert "\nvacuum_schedd_up 1.0\n" in file.read_text()
    with manual.running(manual.command("monitoring", "vacuum metrics --port"), user="user"):
        (listener,) = wait_for(lambda: rows(run("ss", "-Hltn", "sport", "9620")))
        assert listener[3] == "127.0.0.1:9620"
        assert "\nvacuum_schedd_up 1.0\n" in run("curl", "http://127.0.0.1:9620/metrics").stdout


def test_the_print_formats_for_types_and_nodes(pool):
    types = manual.command("monitoring", "condor_q -allusers -pr /etc/condor/vacuum-types.cpf")
    wait_for(lambda: ["capped", "R", "2"] in rows(manual.shell(types, user="user")))
    _, node = rows(manual.run("monitoring", "condor_status -pr", user="user"))
    assert (node[:2], "process" in node[3].split(",")) == (["testbed.example.org", "16"], True)


def test_the_print_format_has_one_row_for_each_machine(pool):
    queued = rows(manual.run("monitoring", "condor_q -allusers -pr /etc/condor/vacuum.cpf", user="user"))
    sources = {ad["RoutedFromJobId"] for ad in pool.running("capped")}
    assert sorted(row[0] for row in queued if "capped" in row) == sorted(sources)


def test_a_node_tells_which_models_work_and_why_others_do_not(pool):
    checked = manual.run("traceability", "runuser", cwd="/").stdout
    models, faults = (re.search(f'{name} = "(.*)"', checked)[1] for name in ("VacuumModels", "VacuumFaults"))
    assert ("singularity" in models, "docker" in models, "docker" in faults) == (True, False, True)
    assert f"{models} {faults}" in manual.run("containers", "condor_status").stdout.splitlines()
    assert faults in manual.run("virtual-machines", "condor_status").stdout.splitlines()


def test_htcondors_tools_show_the_quota_and_the_gate(pool):
    groups = rows(manual.run("troubleshooting", "condor_userprio", user="user"))
    assert ["group_small", "1.00", "1.00"] in [row[:3] for row in groups]
    (copy,) = pool.running("probing")
    analysis = manual.run("troubleshooting", "condor_q -better", {"JOB": copy["RoutedFromJobId"]})
    assert ["[0]", "never", "false"] in rows(analysis)


def test_a_workers_own_score_reaches_the_accounting_record(pool):
    printed = vacuum("apel", "--dry-run", "--state-dir", pool.directory / "apel").stdout
    assert "ServiceLevel: 14.2" in printed


def test_the_quarantine_shows_an_ended_machine_by_its_job(pool):
    machine = pool.first_ended("failing")
    job, uuid = f"{machine['ClusterId']}.0", machine["ChirpMachineUUID"]
    _, listed = rows(manual.run("traceability", "vacuum quarantine list", {"atlas": "failing"}))
    assert (listed[:3], listed[-2:]) == ([uuid[:8], "failing", job], ["600", "Broken"])
    shown = rows(manual.run("traceability", "vacuum quarantine show", {"4711.0": job}, user="vacuum"))
    assert ["directory", f"/var/lib/htcondor-vacuum/quarantine/{uuid}"] in shown
    assert "joboutputs/shutdown_message" in [row[-1] for row in shown]


def test_a_sweep_deletes_an_entry_that_is_too_old(pool):
    old, young = (quarantined(pool.first_ended(name)).path for name in ("dry", "failing"))
    record = json.loads((old / "record.json").read_text())
    (old / "record.json").write_text(json.dumps(record | {"ended": record["ended"] - 4 * 86400}))
    manual.run("traceability", "vacuum quarantine sweep")
    assert (old.exists(), young.exists()) == (False, True)


def test_a_cycle_that_changes_nothing_reconfigures_and_submits_nothing(pool):
    logs = (Path("/var/log/condor/VacuumRouteWriterLog"), Path("/var/log/htcondor-vacuum/pressure.log"))
    before = [log.read_text() for log in logs]
    requests = len(pool.web.requests)
    wait_for(lambda: len(pool.web.requests) > requests + 30)
    assert [log.read_text() for log in logs] == before


def test_why_tells_a_stopped_router_and_draining(pool):
    run("condor_off", "-daemon", "job_router")
    pool.configure(*pool.sections, pool.machinetype("late", "true"))
    assert "not running" in await_cause("late", "router")["detail"]
    pool.configure(*pool.sections, draining="yes")
    assert await_cause("dry", "draining")["detail"] == "the site is draining"


def test_removing_the_accounts_jobs_ends_a_drained_sites_machines(pool):
    assert pool.running("capped")
    manual.run("install", "condor_rm")
    assert wait_for(lambda: not pool.queue('Owner == "vacuum" && JobStatus <= 2'))
    assert wait_for(lambda: not processes("bin/vacuum-supervisor|^condor_shadow|^condor_starter"))


def test_the_print_format_has_one_row_for_each_ended_machine(pool):
    """Last, because a source job stays in the queue for a minute after its end."""
    history = manual.command("monitoring", "condor_history")
    (ended,) = wait_for(lambda: [row for row in rows(manual.shell(history, user="user")) if "failing" in row])
    assert (ended[0], ended[-2:]) == (pool.first_ended("failing")["RoutedFromJobId"], ["600", "Broken"])
