"""A real one-node Slurm with no accounting, so that every exit code reads as 0, and an sshd before it."""

import contextlib
import shutil
import subprocess
from pathlib import Path

from tests.support.commands import run, wait_for

SSH_PORT = 2222
LOGIN = f"guest@127.0.0.1:{SSH_PORT}"
HOME = Path("/home/guest")

QUICK_GRID = """
GRIDMANAGER_JOB_PROBE_INTERVAL = 2
GRIDMANAGER_CONTACT_SCHEDD_DELAY = 1
C_GAHP_CONTACT_SCHEDD_DELAY = 1
"""

_CONFIG = """ClusterName=campus
SlurmctldHost=testbed(192.0.2.1)
SlurmUser=root
StateSaveLocation=/var/spool/slurm-test/state
SlurmdSpoolDir=/var/spool/slurm-test/node
SlurmctldLogFile=/var/spool/slurm-test/slurmctld.log
SlurmdLogFile=/var/spool/slurm-test/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName=testbed NodeAddr=192.0.2.1 CPUs=16 RealMemory=65536
PartitionName=main Nodes=testbed Default=YES
PartitionName=stalled Nodes=testbed State=DOWN
"""


@contextlib.contextmanager
def slurm_site():
    shutil.rmtree("/var/spool/slurm-test", ignore_errors=True)
    for directory in ("/var/spool/slurm-test/state", "/run/munge", "/run/sshd"):
        Path(directory).mkdir(parents=True, exist_ok=True)
    Path("/etc/slurm/slurm.conf").write_text(_CONFIG)
    Path("/etc/slurm/cgroup.conf").write_text("CgroupPlugin=disabled\n")
    run("useradd", "--create-home", "--password", "*", "--shell", "/bin/bash", "guest", check=False)
    # The blahp would answer from a cache for a minute. It asks Slurm each time if it cannot open that.
    for user in ("guest", "vacuum"):
        run("mkdir", "-p", f"/var/tmp/slurm_cache_{user}/blahp_results_cache", user=user)
    sshd = ["/usr/sbin/sshd", "-D", "-f", "/dev/null", "-o", f"ListenAddress=127.0.0.1:{SSH_PORT}"]
    daemons = [["munged", "--foreground", "--force"], ["slurmctld", "-D"], ["slurmd", "-D", "-N", "testbed"]]
    with contextlib.ExitStack() as stack:
        for command in ([*sshd, "-o", "PerSourcePenalties=no"], *daemons):
            daemon = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            stack.callback(daemon.terminate)
            if command[0] == "munged":
                wait_for(lambda: run("munge", "-n", check=False).returncode == 0)
        wait_for(lambda: "idle" in run("sinfo", "-h", check=False).stdout)
        stack.callback(run, "scancel", "--partition=main,stalled", check=False)
        yield


def authorize(public_key):
    run(
        "sh",
        "-c",
        f"mkdir -p {HOME}/.ssh && cat >>{HOME}/.ssh/authorized_keys",
        user="guest",
        input=public_key,
    )


def slurm_jobs(*options):
    """Slurm's jobs, even those that ended in the last minutes, as `scontrol` describes them."""
    ids = run("squeue", "--noheader", "--format=%i", *(options or ["--states=all"])).stdout.split()
    words = [run("scontrol", "--oneliner", "show", "job", each).stdout.split() for each in ids]
    return [dict(word.split("=", 1) for word in job if "=" in word) for job in words]
