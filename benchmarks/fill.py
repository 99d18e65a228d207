"""From a probe's success to a full pool of 200 real slots, beside the design of 2015.

Everything runs 20 times too fast: the router's clock through libfaketime, a negotiation every 3 s, back-off
and fizzle of 30 s, dry machines that live 9 s. The 2015 design is the same route, with a threshold of 0.001
and 50 idle jobs, and gated jobs always waiting. Starting 200 machines on one host is not sped up.
"""

import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks import _scenario, figure
from tests.support.commands import run, wait_for
from tests.support.pool import SitePool

SLOTS, DRY_SPELL_SECONDS = 200, 125
PRESSURE_2015 = """
import pathlib, sys
from vacuum.policy.backoff import Decision
from vacuum.pressure import daemon, learning
learning.decide = lambda rules, memory, *_: Decision(memory, 100)
daemon.run_forever(pathlib.Path(sys.argv[1]))
"""


def fill(is_2015):
    (faketime,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    pool = SitePool(f"""{_scenario.static_slots(SLOTS, 3)}
        JOB_ROUTER_ENVIRONMENT = "LD_PRELOAD={faketime} FAKETIME='+0 x20'"
        JOB_ROUTER_POLLING_PERIOD = 20
    """)
    pool.start()
    server, pressure = _scenario.experiment(), None
    keys = {"backoff_seconds": 30, "fizzle_seconds": 30, "user_data_option_dry_seconds": 9}
    keys |= {"user_data": f"{server.url}/user_data", "htcondor_failure_rate_threshold": 0.001}
    if is_2015:
        config = pool.directory / "2015.conf"
        pool.configure(pool.machinetype("atlas", htcondor_max_idle_jobs=50, **keys), path=config)
        pressure = subprocess.Popen(
            ["python", "-Pc", PRESSURE_2015, config], user="vacuum", group="vacuum", cwd="/"
        )
    else:
        pool.configure(pool.machinetype("atlas", **keys))
    time.sleep(DRY_SPELL_SECONDS)
    server.add_tasks(2 * SLOTS, 3600)
    wait_for(lambda: len(server.waiting) <= SLOTS, 1200)
    machines = _scenario.machines(pool)
    if pressure:
        pressure.kill()
    run("condor_rm", "-all")
    pool.stop()
    working = [ad for ad in machines if ad["JobStatus"] == 2]
    matches = Counter(ad["LastMatchTime"] for ad in working)
    seconds = working[-1]["JobStartDate"] - working[0]["JobStartDate"]
    return seconds, len(machines) - len(working), max(matches.values())


ours, dry, matches = fill(is_2015=False)
figure("vacuum: first working machine's start to a full pool", ours, "s")
figure("vacuum: dry starts before that", dry)
figure("vacuum: most matches in one second", matches, at_least=21)
theirs, dry, _ = fill(is_2015=True)
figure("2015 design: first working machine's start to a full pool", theirs, "s")
figure("2015 design: dry starts before that", dry)
figure("speed-up", theirs / ours, "x", at_least=2)
