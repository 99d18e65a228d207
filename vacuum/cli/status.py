import time
from pathlib import Path

import click
import msgspec
import rich
from rich.console import Group, RenderableType
from rich.live import Live
from rich.text import Text

from vacuum import site
from vacuum.cli._options import config_option, json_option
from vacuum.errors import VacuumError
from vacuum.pressure.schedd import Queue
from vacuum.pressure.state import load_state
from vacuum.status.overview import as_table, overview


@click.command()
@config_option
@json_option
@click.option("--watch", is_flag=True, help="Keep the table up to date until Ctrl-C.")
def command(config_path: Path | None, as_json: bool, watch: bool) -> None:
    """Show each machine type that the pressure script serves, with its state and machines."""
    if as_json and watch:
        raise VacuumError("--watch shows a table; it cannot be combined with --json")
    if as_json:
        click.echo(msgspec.json.encode(overview(load_state(site.PRESSURE_DIR), Queue().machines())))
    elif watch:
        _watch()
    else:
        rich.print(_screen())


def _screen() -> RenderableType:
    state = load_state(site.PRESSURE_DIR)
    table = as_table(overview(state, Queue().machines()))
    return Group(table, "[red]The pressure script is not running.") if state.is_stale(time.time()) else table


def _watch() -> None:
    with Live(auto_refresh=False) as live:
        while True:
            began = time.monotonic()
            try:
                live.update(_screen(), refresh=True)
            except VacuumError as error:
                live.update(Text(str(error), "red"), refresh=True)
            time.sleep(max(2, 10 * (time.monotonic() - began)))  # A long queue is asked less often.
