"""What the supervisor adds to a container job on a real pool: start-up time, memory and CPU."""

import os
import statistics
import time
from pathlib import Path

from benchmarks import figure
from tests.support.commands import processes, wait_for
from tests.support.pool import SitePool

STARTS, WATCH_SECONDS = 9, 60

# Both clocks are the kernel's ticks since boot: when the starter forked the job, and the guest's first line.
FIRST_LINE = "read now _ </proc/uptime; sleep 1; say 200 $now"


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_seconds(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def measure(**container):
    pool = SitePool()
    pool.start()
    pool.configure(pool.machinetype("quick", FIRST_LINE, htcondor_max_machines=1, **container))
    forked = {}
    while len(forked) <= STARTS:
        for pid in processes("bin/vacuum-supervisor"):
            forked.setdefault(pid, int(stat(pid)[19]) / os.sysconf("SC_CLK_TCK"))
        time.sleep(0.5)
    began = [float(machine["ChirpShutdownMessage"]) for machine in pool.ended("quick")]
    delays = [first - fork for first, fork in zip(began, forked.values(), strict=False)]
    figure("starter's exec to the payload's first line, median", statistics.median(delays), "s", at_most=0.5)
    figure(f"the same, slowest of {len(delays)}", max(delays), "s")

    beating = {
        "heartbeat_file": "beat",
        "heartbeat_seconds": 10,
        "fizzle_seconds": 5,
        "htcondor_max_machines": 1,
    }
    pool.configure(
        pool.machinetype("long", "while touch $JOBOUTPUTS/beat; do sleep 3; done", **container, **beating)
    )
    wait_for(lambda: pool.running("long") and not pool.running("quick"))
    time.sleep(5)
    (pid,) = processes("bin/vacuum-supervisor")
    before = cpu_seconds(pid)
    time.sleep(WATCH_SECONDS)
    share = (cpu_seconds(pid) - before) / WATCH_SECONDS
    figure("supervisor's CPU while its guest runs", 100 * share, "% core", at_most=0.1)
    peak = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "VmHWM" in line)
    figure("supervisor's peak resident memory", int(peak.split()[1]) * 1024 / 1e6, "MB", at_most=30)
    pool.stop()
