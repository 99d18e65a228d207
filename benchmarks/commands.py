"""Each command that answers at once, on a usual input and on one ten times that size. Medians of five runs.

Usual is 10 machine types with a 20 kB template, a history of 20,000 machines, and a tree of 2,000 files.
"""

import statistics
import time
from pathlib import Path

from benchmarks import figure
from benchmarks._history import write_history
from tests.support.commands import run, wait_for
from tests.support.pool import SitePool


def timed(what, *command):
    seconds = []
    for _ in range(5):
        began = time.monotonic()
        run(*command)
        seconds.append(time.monotonic() - began)
    figure(what, statistics.median(seconds), "s")


pool = SitePool()
pool.start()
timed("vacuum --version", "vacuum", "--version")
timed("vacuum --help", "vacuum", "--help")
for scale in (1, 10):
    script = "say 300 None\n" + "# ##user_data_space##\n" * 1000 * scale
    pool.configure(
        *(pool.machinetype(f"t{n}", script, htcondor_requirements="false") for n in range(10 * scale))
    )
    wait_for(lambda scale=scale: len(pool.queue("RoutedFromJobId isnt undefined")) == 10 * scale, 300)
    for words in (
        "check",
        "routes",
        "render t0",
        "run t0",
        "status",
        "why t0",
        "metrics",
        "install --dry-run",
    ):
        timed(f"{scale}x: vacuum {words}", "vacuum", *words.split())

    history, tree = pool.directory / f"spool{scale}/history", pool.directory / f"tree{scale}"
    write_history(history, 40_000 * scale)
    timed(
        f"{scale}x: vacuum report", "vacuum", "report", "--history", history, "--days", 3000, "-o", "/tmp/r"
    )
    history.unlink()
    for number in range(2000 * scale):
        (tree / str(number % 100)).mkdir(parents=True, exist_ok=True)
        (tree / str(number % 100) / str(number)).write_bytes(b"x" * 5000)
    timed(f"{scale}x: vacuum publish", "vacuum", "publish", tree)
    workload = Path(__file__).parents[1] / "examples/workload.csv"
    simulate = ("vacuum", "simulate", "--workload", workload, "--policy", "vacuum", "--slots", 1000 * scale)
    timed(f"{scale}x: vacuum simulate", *simulate)
pool.stop()
