"""Running machines, seen from their node."""

import os
import signal
from pathlib import Path

from tests.support.commands import processes, wait_for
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
    def found():
        records = ((entry, entry.record()) for entry in entries(site.QUARANTINE_DIR))
        return [entry for entry, record in records if record and record.job_id == machine["GlobalJobId"]]

    return wait_for(found)[0]
