"""`vacuum apel` beside `condor_history`, and its memory and idle time on a long history.

The history is that of routed machines: half of its ads are sources and half are copies, with the attributes
that a real pool gives them, on 500 nodes. Both programs read the same 100,000 ads from the page cache.
`condor_history` only prints the attributes that accounting uses; `vacuum apel` starts from an empty ledger
and writes and syncs every message. Times are elapsed, the best of two. The million ads, 4.5 GB, lie in
rotations of 20 MiB as the drop-in config keeps them.
"""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks import figure
from benchmarks._history import write_history
from vacuum.accounting.health import read_health

ATTRIBUTES = """GlobalJobId VacuumMachineType VacuumSpace VacuumFQAN RoutedToJobId LastRemoteHost JobStartDate
    CompletionDate EnteredCurrentStatus RemoteWallClockTime RemoteUserCpu RemoteSysCpu CumulativeRemoteUserCpu
    CumulativeRemoteSysCpu ChirpGuestCpuSeconds CpusProvisioned MemoryProvisioned ChirpMachineUUID
    ChirpImageDigest MachineAttrApelSpecs0""".split()


def measure(*command):
    """Elapsed seconds, CPU seconds and peak memory in MB."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def apel(live, *, fresh):
    state = live.with_name("state")
    if fresh:
        shutil.rmtree(state, ignore_errors=True)
    places = ("--history", live, "--spool", state / "spool", "--state-dir", state)
    result = measure("vacuum", "apel", "--config", config, *places)
    assert read_health(state).waiting_jobs == 0
    return result


def job_records(live):
    messages = live.parent.glob("state/spool/*/*")
    return sum(message.read_bytes().count(b"\nLocalJobId: ") for message in messages)


# The testbed's /tmp may be in memory, where syncing costs nothing.
Path(".scratch").mkdir(exist_ok=True)
with tempfile.TemporaryDirectory(dir=".scratch") as directory:
    config = Path(directory, "vacuum.conf")
    config.write_text("[settings]\ngocdb_sitename = EXAMPLE-SITE\n")

    live = Path(directory, "short/history")
    write_history(live, 100_000)
    os.sync()
    theirs = min(measure("condor_history", "-file", live, "-af", *ATTRIBUTES) for _ in range(2))
    ours = min(apel(live, fresh=True) for _ in range(2))
    assert job_records(live) == 50_000
    figure("mean size of an ad", live.stat().st_size / 100_000, "bytes")
    figure("condor_history -af, 100,000 ads", 100_000 / theirs[0], "ads/s")
    figure("vacuum apel, the same ads", 100_000 / ours[0], "ads/s")
    figure("vacuum apel's speed over condor_history's", theirs[0] / ours[0], "x", at_least=2)
    figure("the same by CPU time", theirs[1] / ours[1], "x")
    shutil.rmtree(live.parent)

    live = Path(directory, "long/history")
    write_history(live, 1_000_000, rotate_at=20 * 2**20)
    seconds, _, memory = apel(live, fresh=True)
    assert job_records(live) == 500_000
    figure("a million ads", seconds, "s")
    figure("peak memory at a million ads", memory, "MB", at_most=100)
    figure(
        "ledger's size per machine",
        live.with_name("state").joinpath("ledger.sqlite").stat().st_size / 500_000,
        "bytes",
    )
    idle = min(apel(live, fresh=False) for _ in range(5))
    figure("a run with nothing new, after a million ads", idle[0], "s", at_most=0.3)
    figure("the same by CPU time", idle[1], "s")
