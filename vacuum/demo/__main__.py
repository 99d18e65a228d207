"""The demo itself, which runs inside the testbed."""

import subprocess
import sys
import time
from pathlib import Path

import jinja2
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table

from vacuum import site
from vacuum.demo.experiment import Experiment
from vacuum.demo.image import build_image
from vacuum.install import DROP_INS
from vacuum.pressure.schedd import Queue
from vacuum.pressure.state import load_state
from vacuum.status.overview import Row, as_table, overview

_TASK_SECONDS = 10
_ARRIVALS = ((30, "alpha", 64), (65, "beta", 40))
_ENCORE_SECONDS = 30
_TIME_LIMIT_SECONDS = 360


def _configure(experiments: dict[str, Experiment]) -> None:
    template = jinja2.Template(Path(__file__).with_name("vacuum.conf.j2").read_text())
    config = template.render(experiments=experiments, image=build_image(Path("/srv/busybox")))
    Path("/etc/vacuum.conf").write_text(config)


def _screen(seconds: float, experiments: dict[str, Experiment], rows: list[Row]) -> Group:
    if not any(experiment.total for experiment in experiments.values()):
        caption = "No work yet: each experiment gets a single probe now and then."
    elif all(experiment.is_done for experiment in experiments.values()):
        caption = "The work has run out: back to single probes."
    else:
        caption = "There is work. The site cannot see it, but a probe can find it."
    queues = Table("experiment", "tasks waiting", "tasks done", "machines so far", box=None)
    for name, experiment in experiments.items():
        queues.add_row(
            name, *map(str, (len(experiment.waiting), len(experiment.finished), len(experiment.pilots)))
        )
    return Group(f"[bold]{seconds:3.0f} s  {caption}", queues, as_table(rows), "")


def _play(experiments: dict[str, Experiment], console: Console) -> None:
    arrivals, began, end = list(_ARRIVALS), time.monotonic(), float(_TIME_LIMIT_SECONDS)
    printed = -10.0
    with Live(console=console, transient=not console.is_terminal) as live:
        while (seconds := time.monotonic() - began) < end:
            if arrivals and seconds >= arrivals[0][0]:
                _, name, count = arrivals.pop(0)
                experiments[name].add_tasks(count, _TASK_SECONDS)
            if not arrivals and all(experiment.is_done for experiment in experiments.values()):
                end = min(end, seconds + _ENCORE_SECONDS)
            screen = _screen(
                seconds, experiments, overview(load_state(site.PRESSURE_DIR), Queue().machines())
            )
            live.update(screen)
            if not console.is_terminal and seconds - printed >= 10:
                console.print(screen)
                printed = seconds
            time.sleep(1)


def main() -> None:
    console, experiments = Console(highlight=False), {"alpha": Experiment(), "beta": Experiment()}
    _configure(experiments)
    console.print("A real HTCondor pool with 16 slots is up. This takes about three minutes.\n")
    _play(experiments, console)
    console.print("$ condor_history -pr vacuum.cpf -limit 10")
    subprocess.run(["condor_history", "-pr", DROP_INS / "vacuum.cpf", "-limit", "10"], check=True)
    if unfinished := [name for name, experiment in experiments.items() if not experiment.is_done]:
        sys.exit(f"Error: tasks of {' and '.join(unfinished)} were not done")
    console.print(f"\nAll {sum(experiment.total for experiment in experiments.values())} tasks were done.")


try:
    main()
except KeyboardInterrupt:
    sys.exit(130)
