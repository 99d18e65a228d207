"""Two startds, on one of which every machine fails."""

import pytest

from tests.support.commands import run, vacuum, wait_for

pytestmark = pytest.mark.pool


def test_a_broken_node_is_avoided_and_the_type_fills_the_other(start_pool):
    run("install", "-d", "-o", "condor", "/srv/broken-execute")
    pool = start_pool("""
        NUM_CPUS = 12
        BROKEN = $(STARTD)
        BROKEN_ARGS = -local-name BROKEN
        BROKEN.STARTD_NAME = broken
        BROKEN.STARTD_LOG = $(LOG)/BrokenLog
        BROKEN.STARTD_ADDRESS_FILE = $(LOG)/.broken_address
        BROKEN.EXECUTE = /srv/broken-execute
        BROKEN.NUM_CPUS = 2
        DAEMON_LIST = $(DAEMON_LIST) BROKEN
        DC_DAEMON_LIST = +BROKEN
    """)
    # The negotiator prefers the smaller node, so the first probes go there.
    wait_for(lambda: "broken" in run("condor_status", "-const", "VacuumModels isnt undefined").stdout)
    script = "case $PWD in *broken*) say 500 No scratch space;; *) sleep 600;; esac"
    # On a busy host even a failure takes seconds, and must not last long enough to pass for work.
    keys = {"fizzle_seconds": 15, "backoff_seconds": 6, "htcondor_max_idle_jobs": 4}
    pool.configure(pool.machinetype("atlas", script, **keys))

    wait_for(lambda: len(pool.running("atlas")) == 12 and "avoiding" in vacuum("why", "atlas").stdout, 240)
    assert "avoiding the node broken@testbed.example.org" in vacuum("why", "atlas").stdout
    assert pool.state("atlas").memory.mode == "working"
    # A job that is withdrawn just as it is routed may start before the router removes it.
    failed_at = {m["LastRemoteHost"].partition("@")[2] for m in pool.ended("atlas") if m["JobStatus"] == 4}
    assert failed_at == {"broken@testbed.example.org"}
    wait_for(lambda: "every slot that could match is in use" in vacuum("why", "atlas").stdout)
