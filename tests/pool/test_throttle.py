"""The router's own failure-rate throttle, on a clock that runs 20 times too fast."""

import math
import re
import time
from pathlib import Path

import pytest

from tests.support.commands import vacuum, wait_for

pytestmark = pytest.mark.pool

WINDOW = 30  # 600 s on the router's clock.


def test_the_throttle_cuts_a_failing_type_while_a_healthy_one_carries_on(start_pool):
    (faketime,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    pool = start_pool(f"""
        JOB_ROUTER_ENVIRONMENT = "LD_PRELOAD={faketime} FAKETIME='+0 x20'"
        JOB_ROUTER.JOB_ROUTER_POLLING_PERIOD = 20
        # The site's route would take any job that ours refuse.
        JOB_ROUTER_ROUTE_NAMES = Site
        JOB_ROUTER_ROUTE_Site @=end
          UNIVERSE vanilla
          REQUIREMENTS true
          SET Requirements true
          SET TakenBySite true
        @end
    """)
    # With no back-off, the pressure script offers the next probe at once. Only the router holds it.
    keys = {"backoff_seconds": 0, "htcondor_failure_rate_threshold": 0.001, "htcondor_max_machines": 1}
    pool.configure(
        pool.machinetype("failing", "say 300 No work", **keys),
        pool.machinetype("healthy", "say 200 Done", **keys),
    )
    log = Path("/var/log/condor/JobRouterLog")
    wait_for(lambda: re.search(r"route=Vacuum_failing_0\): adjusting throttle from none", log.read_text()))
    throttled_at = time.time()
    wait_for(lambda: time.sleep(1) or "held back by throttle" in vacuum("why", "failing").stdout)
    time.sleep(max(0, throttled_at + 2 * WINDOW - time.time()))

    def starts(name):
        times = [machine["JobStartDate"] for machine in pool.ended(name)]
        return sum(start < throttled_at for start in times), sum(start > throttled_at + 3 for start in times)

    wait_for(lambda: starts("healthy")[1] >= 6)
    (failing_before, failing_after), (_, healthy_after) = starts("failing"), starts("healthy")
    windows = math.ceil((time.time() - throttled_at) / WINDOW)
    assert failing_before >= 3
    assert 1 <= failing_after <= windows < healthy_after
    assert not re.search(r"route=Vacuum_healthy_\d\): adjusting throttle", log.read_text())

    assert pool.queue("TakenBySite") == pool.history("TakenBySite") == []
    pool.submit("executable = /bin/true\nrequirements = false\nqueue")
    assert wait_for(lambda: pool.history('TakenBySite && Owner == "user"'))
