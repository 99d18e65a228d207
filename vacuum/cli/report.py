import time
from itertools import chain
from pathlib import Path

import click
import htcondor2

from vacuum.cli._options import config_option
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.pressure.machines import Phase
from vacuum.pressure.schedd import Queue
from vacuum.status.report import Life, ended_lives, render_report


@click.command(context_settings={"show_default": True})
@config_option
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), default="vacuum-report.html")
@click.option("--days", type=click.FloatRange(0.001, 3660), default=7)
@click.option(
    "--history",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Read this history file and its rotations, and leave the queue out.",
)
def command(config_path: Path | None, output: Path, days: float, history: Path | None) -> None:
    """Write one HTML page with the machines per type over time, and how they ended."""
    now, running = time.time(), []
    if history is None:
        if not htcondor2.param.get("HISTORY"):
            raise VacuumError("HTCondor keeps no history here; give --history")
        history = Path(htcondor2.param["HISTORY"])
        machines = (machine for machine in Queue().machines() if machine.phase is Phase.RUNNING)
        running = [Life(each.machinetype, each.started or now, now, each.processors) for each in machines]
    since = now - days * 86400
    page = render_report(chain(ended_lives(history, since), running), since, now)
    write_atomically(output, page.encode(), mode=0o644)
    click.echo(f"Wrote {output}")
