"""Running machines, seen from their node."""

import os
import signal
from pathlib import Path

from tests.support.commands import processes
from vacuum import site
from vacuum.quarantine.entry import entries

# Holds 80 MiB, and burns 3 CPU seconds however loaded the host is.
BURN = """dd if=/dev/zero bs=80M count=1 | sleep 600 &
    sh -c 'ulimit -t 3; while :; do :; done'; sleep 1; say 300 Burnt"""


def assert_real_usage(ad):
    assert 2.5 <= ad["ChirpGuestCpuSeconds"] <= 5, ad["ChirpGuestCpuSeconds"]
    assert 80 <= ad["ChirpGuestMemoryMB"] <= 160, ad["ChirpGuestMemoryMB"]


def supervisor_of(machine):
    return next(
        pid
        for pid in processes("bin/vacuum-supervisor")
        if machine["GlobalJobId"] in Path(f"/proc/{pid}/cwd/.job.ad").read_text()
    )


def starter_of(machine):
    return int(Path(f"/proc/{supervisor_of(machine)}/stat").read_text().rpartition(")")[2].split()[1])


def kill(pid):
    os.kill(pid, signal.SIGKILL)


def quarantined(machine):
    (entry,) = (
        entry
        for entry in entries(site.QUARANTINE_DIR)
        if entry.record() and entry.record().job_id == machine["GlobalJobId"]
    )
    return entry
