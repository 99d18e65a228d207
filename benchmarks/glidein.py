"""How soon a glide-in and a new cluster are of use, and what a cached environment adds to a command.

The pool is the testbed's, which cycles, routes and negotiates every second or two.
"""

import os
import statistics
import time
from pathlib import Path

from benchmarks import figure
from tests.cluster.clusters import CHANNEL, Cluster
from tests.cluster.experiment import ExperimentPool
from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.pool import SitePool, section


def seconds(*command):
    began = time.monotonic()
    run(*command)
    return time.monotonic() - began


def age(pid):
    started = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started / os.sysconf("SC_CLK_TCK")


# With the lock, the host's own Work Queue will not do.
words = (
    "vacuum",
    "env",
    "--channel",
    CHANNEL,
    "-p",
    "ndcctools",
    "--lock",
    "/tmp/lock",
    "printenv",
    "CONDA_PREFIX",
)
figure("vacuum env with Work Queue's packages: first use", seconds(*words), "s")
added = statistics.median(seconds(*words) - seconds("true") for _ in range(9))
figure("the same, cached", added, "s", at_most=0.5)

pool = SitePool()
pool.start()
with ExperimentPool() as experiment:
    keys = {"glidein_pool": experiment.address, "glidein_token_file": experiment.token_file()}
    pool.configure(section("machinetype one", **keys, htcondor_max_machines=1))
    experiment.submit("job", "sleep 5; echo done")
    wait_for(lambda: experiment.slots("one"))
    figure(
        "payload's start to its slot in the collector",
        max(map(age, processes("glidein.payload"))),
        "s",
        at_most=5,
    )
    pool.configure()
    run("condor_rm", "vacuum")

cluster, began = Cluster(pool, "new"), time.monotonic()
cluster.create()
assert cluster.run_job("echo ran") == "ran"
figure("vacuum cluster create to its first job's output", time.monotonic() - began, "s", at_most=60)
vacuum("cluster", "delete", "new")
pool.stop()
