from pathlib import Path

import click

from jobrouter.routes import render
from vacuum import site
from vacuum.cli._options import config_option
from vacuum.config.load import load_config
from vacuum.pressure.routes import route_for
from vacuum.pressure.state import TypeState, load_state


@click.command()
@config_option
def command(config_path: Path | None) -> None:
    """Print the JobRouter config for the machine types."""
    machinetypes = load_config(config_path).checked().machinetypes
    known = load_state(site.PRESSURE_DIR).types
    routes = [
        route_for(machinetypes[name], known.get(name, TypeState()).memory.generation)
        for name in sorted(machinetypes)
    ]
    click.echo(render(routes), nl=False)
