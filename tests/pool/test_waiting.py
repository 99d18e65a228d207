"""Jobs that wait, and what `vacuum why` says of them."""

import os
import signal
import threading

import pytest

from tests.support.commands import processes, vacuum, wait_for
from tests.support.web import WebServer
from vacuum import site
from vacuum.pressure.state import load_state

pytestmark = pytest.mark.pool


@pytest.fixture(scope="module")
def pool(start_pool):
    return start_pool()


@pytest.mark.parametrize("key", ["user_data", "demand_url"])
def test_they_keep_their_place_until_a_slow_server_has_answered(pool, key):
    name, released = key.replace("_", "-"), threading.Event()
    pool.configure(pool.machinetype(name, "true", htcondor_requirements="false"))
    ours = f'VacuumMachineType == "{name}" && RoutedFromJobId isnt undefined && JobStatus == 1'
    (before,) = wait_for(lambda: pool.queue(ours))
    with WebServer() as web:
        web.pages["/slow"] = lambda _: released.wait(60)
        keys = {"user_data": pool.directory / f"{name}.sh", key: f"{web.url}/slow"}
        pool.configure(pool.machinetype(name, htcondor_requirements="false", **keys))
        wait_for(lambda: web.requests)
        cycles = set()
        wait_for(lambda: cycles.add(load_state(site.PRESSURE_DIR).cycled_at) or len(cycles) > 3)
        assert [job["ClusterId"] for job in pool.queue(ours)] == [before["ClusterId"]]
        released.set()


def test_a_router_that_takes_no_jobs_is_not_taken_for_a_throttle(pool):
    (router,) = processes("^condor_job_router")
    pool.configure(pool.machinetype("stuck", "true", target_share=0))
    wait_for(lambda: "Vacuum_stuck_0" in pool.routes())
    os.kill(router, signal.SIGSTOP)
    try:
        pool.configure(pool.machinetype("stuck", "true"))
        wait_for(lambda: "router: the router takes none of its jobs" in vacuum("why", "stuck").stdout)
    finally:
        os.kill(router, signal.SIGCONT)
    assert pool.first_ended("stuck")["ChirpShutdownCode"] == 300
