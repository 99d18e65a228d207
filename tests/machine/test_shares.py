"""`target_share`, on a real negotiator and schedd."""

import time
from collections import Counter

import pytest

from tests.support.commands import run, wait_for
from vacuum import site
from vacuum.install import CONDOR_CONFIG_DIR
from vacuum.pressure.state import load_state

pytestmark = pytest.mark.pool


def test_types_with_work_divide_the_processors_by_their_shares(start_pool):
    pool = start_pool("NUM_CPUS = 12")
    script = f"[ -e {pool.directory}/stay ] && exec sleep 600; sleep 2; say 200 Done"
    eager = {"htcondor_idle_jobs": 12, "htcondor_max_idle_jobs": 12, "backoff_seconds": 1}
    pool.configure(
        pool.machinetype("large", script, target_share=4, **eager),
        pool.machinetype("small", script, target_share=2, min_processors=2, **eager),
        # Its waiting job outranks all others, and must not hold them up.
        pool.machinetype("unmatched", script, target_share=100, htcondor_requirements="false"),
    )

    def set_start(value):
        (CONDOR_CONFIG_DIR / "50-site.conf").write_text(f"NUM_CPUS = 12\nSTART = {value}\nCLAIM_WORKLIFE = 0")
        run("condor_reconfig", "-daemon", "startd")

    def copies(constraint):
        ads = pool.queue(f"RoutedFromJobId isnt undefined && {constraint}")
        return Counter(ad["VacuumMachineType"] for ad in ads)

    wait_for(
        lambda: all(
            pool.state(name) and pool.state(name).memory.mode == "working" for name in ("large", "small")
        )
    )
    set_start("false")
    ranked = Counter(large=12, small=12, unmatched=1)
    wait_for(lambda: not copies("JobStatus == 2") and copies("JobStatus == 1 && JobPrio > 1") == ranked)
    cycled = time.time()
    wait_for(lambda: load_state(site.PRESSURE_DIR).cycled_at > cycled + 1)
    (pool.directory / "stay").touch()
    set_start("true")
    wait_for(lambda: (running := copies("JobStatus == 2"))["large"] + 2 * running["small"] == 12)
    assert copies("JobStatus == 2") == {"large": 8, "small": 2}
