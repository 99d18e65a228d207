from pathlib import Path

import click
import msgspec
import rich

from vacuum import site
from vacuum.cli._options import config_option, json_option
from vacuum.pressure.schedd import Queue
from vacuum.pressure.state import load_state
from vacuum.status.overview import as_table, overview


@click.command()
@config_option
@json_option
def command(config_path: Path | None, as_json: bool) -> None:
    """Show each machine type's state and machines."""
    rows = overview(load_state(site.PRESSURE_DIR), Queue().machines())
    if as_json:
        click.echo(msgspec.json.encode(rows))
    else:
        rich.print(as_table(rows))
