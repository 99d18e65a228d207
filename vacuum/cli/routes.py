from pathlib import Path

import click

from jobrouter.routes import render
from vacuum import site
from vacuum.cli._options import config_option
from vacuum.clusters.store import is_cluster_type
from vacuum.config.load import load_config
from vacuum.pressure.routes import route_for
from vacuum.pressure.state import TypeState, load_state


@click.command()
@config_option
def command(config_path: Path | None) -> None:
    """Print the JobRouter config for the machine types and the clusters."""
    machinetypes = load_config(config_path).checked().machinetypes
    known = load_state(site.PRESSURE_DIR).types
    routes = {name: state.route for name, state in known.items() if state.route and is_cluster_type(name)}
    for name, machinetype in machinetypes.items():
        routes[name] = route_for(machinetype, known.get(name, TypeState()).memory.generation)
    click.echo(render([routes[name] for name in sorted(routes)]), nl=False)
