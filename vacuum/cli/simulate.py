import json
from pathlib import Path
from typing import Any

import click
import rich
from msgspec.structs import replace
from rich.console import Console
from rich.progress import track
from rich.table import Table

from vacuum.cli._options import json_option
from vacuum.config.load import load_config
from vacuum.config.schema import MachineType
from vacuum.errors import VacuumError
from vacuum.plots import plot_machines
from vacuum.simulation import EXAMPLE, POLICIES
from vacuum.simulation.site import Conditions, Result, simulate
from vacuum.simulation.workload import Burst, read_workload

_FILE = click.Path(exists=True, path_type=Path)
_DAY = 86400


def _range(ctx: click.Context, param: click.Parameter, text: str) -> tuple[float, float]:
    ends = [click.IntRange(1, _DAY)(end, param, ctx) for end in text.split("-", 1)]
    return min(ends), max(ends)


@click.command(context_settings={"show_default": True})
@click.option("--workload", type=_FILE, required=True, help="CSV: arrival_seconds,tasks,task_seconds.")
@click.option("--policy", type=click.Choice(list(POLICIES)), help="[default: each]")
@click.option("--demand-hint", is_flag=True, help="The experiments publish their waiting tasks.")
@click.option("--config", "config_path", type=_FILE, help="Simulate these machine types.")
@click.option("--slots", type=click.IntRange(1, 10**6), default=1000)
@click.option("--days", type=click.FloatRange(0.001, 400), help="[default: 7, or what the workload needs]")
@click.option("--dry-seconds", default="180", callback=_range, help="Life with no work: N or LOW-HIGH.")
@click.option("--negotiation-seconds", type=click.IntRange(10, _DAY), default=60)
@click.option("--seed", default=0, help="For the dry lifetimes.")
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw to this .png or .svg file."
)
@json_option
def command(
    workload: Path,
    policy: str | None,
    config_path: Path | None,
    days: float | None,
    plot: Path | None,
    as_json: bool,
    **conditions: Any,
) -> None:
    """Compare back-off policies on a model of a site.

    With no --config, every type in the workload has backoff_seconds and fizzle_seconds of 600.
    """
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise VacuumError("the plot's name must end in .png, .svg or .pdf")
    bursts = read_workload(workload)
    machinetypes = _machinetypes(config_path, bursts)
    needed = max((burst.arrival_seconds + burst.task_seconds for burst in bursts), default=0)
    site = Conditions(seconds=days * _DAY if days else max(7 * _DAY, needed), **conditions)
    console = Console(stderr=True)
    names = track(
        [policy] if policy else POLICIES, console=console, transient=True, disable=not console.is_terminal
    )
    results = {name: simulate(POLICIES[name], machinetypes, bursts, site) for name in names}
    if plot:
        hours = [time / 3600 for time in next(iter(results.values())).times]
        panels = {f"{name} (model)": result.running for name, result in results.items()}
        plot_machines(plot, panels, hours, "hours", plot.suffix[1:].lower())
    figures = {name: _figures(result) for name, result in results.items()}
    if as_json:
        click.echo(json.dumps(figures[policy] if policy else figures))
        return
    table = Table("policy (model)", "lost slot-hours", "dry starts", "all starts", box=None)
    for name, row in figures.items():
        table.add_row(name, *(f"{value:,.0f}" for value in row.values()))
    rich.print(table)


def _machinetypes(config_path: Path | None, bursts: list[Burst]) -> list[MachineType]:
    named = sorted({burst.machinetype for burst in bursts} - {""})
    if config_path is None:
        return [replace(EXAMPLE, name=name) for name in named] or [EXAMPLE]
    config = load_config(config_path).checked()
    for name in named:
        config.machinetype(name)
    return [machinetype for machinetype in config.machinetypes.values() if machinetype.target_share]


def _figures(result: Result) -> dict[str, float]:
    lost = round(result.lost_slot_hours, 2)
    return {"lost_slot_hours": lost, "dry_starts": result.dry_starts, "starts": result.starts}
