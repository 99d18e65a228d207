"""A pressure cycle and `vacuum status`, with 50 types in a real schedd whose queue grows to 20,000 jobs.

Each machine is a source job and a copy, marked as running. The router and the negotiator are off.
"""

import statistics
import time

from benchmarks import figure
from tests.support.commands import run, vacuum
from tests.support.pool import SitePool

TYPES = 50
FILL = """
import pathlib, sys, time, htcondor2
from vacuum.config.load import load_config
from vacuum.pressure import jobs
config, schedd, count = load_config(pathlib.Path(sys.argv[1])), htcondor2.Schedd(), int(sys.argv[2])
for machinetype in config.machinetypes.values():
    job = jobs.describe(machinetype, config.settings, pathlib.Path("/tmp/spec"), "example.org")
    job |= {"MY.Managed": '"External"', "MY.JobStartDate": str(int(time.time()) - 3600)}
    job |= {"MY.NumShadowStarts": "1", "MY.RemoteHost": '"slot1_1@node$(Process).example.org"'}
    source = schedd.submit(htcondor2.Submit(job), count=count).cluster()
    schedd.submit(htcondor2.Submit(job | {"MY.RoutedFromJobId": f'"{source}.$(Process)"'}), count=count)
"""
CYCLES = """
import pathlib, resource, statistics, sys, time
from vacuum import site
from vacuum.config.load import load_config
from vacuum.pressure.cycle import Pressure
pressure, times = Pressure(site.PRESSURE_DIR), []
for _ in range(5):
    began = time.monotonic()
    pressure.cycle(load_config(pathlib.Path(sys.argv[1])), patience=1)
    times.append(time.monotonic() - began)
print(statistics.median(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6)
"""


def status_seconds():
    began = time.monotonic()
    vacuum("status")
    return time.monotonic() - began


pool = SitePool("SCHEDD_INTERVAL = 300\nPERIODIC_EXPR_INTERVAL = 60\nQUEUE_ALL_USERS_TRUSTED = true")
pool.start()
for daemon in ("job_router", "negotiator"):
    run("condor_off", "-daemon", daemon)
config, queued = pool.directory / "vacuum.conf", 0
pool.configure(*(pool.machinetype(f"type{number}", "true") for number in range(TYPES)), path=config)
for jobs in (2000, 20000):
    run("python", "-Pc", FILL, config, (jobs - queued) // TYPES // 2, user="vacuum")
    run("condor_qedit", "-constraint", "JobStartDate > 0", "JobStatus", "2")
    seconds, megabytes = map(float, run("python", "-Pc", CYCLES, config, user="vacuum").stdout.split())
    queued = jobs
    assert len(run("condor_q", "-all", "-const", "JobStatus == 2", "-af", "ProcId").stdout.split()) == jobs
    figure(f"{jobs:,} jobs: a pressure cycle", seconds, "s", at_most=2)
    figure(f"{jobs:,} jobs: its peak memory", megabytes, "MB", at_most=150)
    figure(
        f"{jobs:,} jobs: vacuum status", statistics.median(status_seconds() for _ in range(3)), "s", at_most=2
    )
pool.stop()
