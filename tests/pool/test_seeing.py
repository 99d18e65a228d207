"""Demand hints, and what the admin is told, with a type in each state."""

import json
import time
from pathlib import Path

import pytest

from tests.support.commands import run, vacuum, wait_for
from tests.support.web import WebServer

pytestmark = pytest.mark.pool


@pytest.fixture(scope="module")
def pool(start_pool):
    pool = start_pool("""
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
        }
        dry, busy = "say '300 No <b>work</b>'", "sleep 600"
        hints = ("none", "lies", "stale", "old", "page", "missing")
        pool.sections = [
            *(pool.machinetype(name, dry, demand_url=f"{pool.web.url}/{name}") for name in hints),
            pool.machinetype("schedd", busy, demand_schedd="testbed.example.org", demand_constraint="Wanted"),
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
    ],
)
def test_why_names_the_cause(pool, name, cause, detail):
    assert detail in await_cause(name, cause)["detail"]


def test_why_shows_the_last_messages(pool):
    assert vacuum("why", "failing").stdout.endswith("  600 Broken\n")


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
    metrics = vacuum("metrics", user="user").stdout
    run("promtool", "check", "metrics", input=metrics)
    run("promtool", "check", "rules", Path(__file__).parents[2] / "examples/alerts.yml")
    assert {
        'vacuum_machines{machinetype="capped",phase="running"} 2.0',
        'vacuum_outcomes_total{code="6xx",machinetype="failing"} 1.0',
        'vacuum_fault{machinetype="lost",part="config"} 1.0',
        "vacuum_schedd_up 1.0",
    } <= set(metrics.splitlines())


def test_the_print_formats_for_types_and_nodes(pool):
    def rows(*command):
        return [line.split() for line in run(*command).stdout.splitlines()]

    wait_for(lambda: ["capped", "R", "2"] in rows("condor_q", "-all", "-pr", "/etc/condor/vacuum-types.cpf"))
    (node,) = [row for row in rows("condor_status", "-pr", "/etc/condor/vacuum-nodes.cpf") if row][1:]
    assert (node[:2], "process" in node[3].split(",")) == (["testbed.example.org", "16"], True)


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
