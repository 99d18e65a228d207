import time
from pathlib import Path

import click
import msgspec

from vacuum import site
from vacuum.cli._options import config_option, json_option, machinetype_argument
from vacuum.clusters.store import is_cluster_type
from vacuum.config.load import load_config
from vacuum.errors import VacuumError
from vacuum.pressure.state import load_state
from vacuum.status.why import explain
from vacuum.times import clock


@click.command()
@machinetype_argument
@config_option
@json_option
def command(machinetype: str, config_path: Path | None, as_json: bool) -> None:
    """Name the one thing that holds a machine type back."""
    if is_cluster_type(machinetype):
        raise VacuumError(f"{machinetype} is a part of a cluster; use `vacuum cluster show`")
    rules = load_config(config_path).machinetype(machinetype)
    why = explain(rules, load_state(site.PRESSURE_DIR), time.time())
    if as_json:
        click.echo(msgspec.json.encode(why))
        return
    click.echo(f"{why.machinetype} ({why.running} running) is held back by {why.cause}: {why.detail}")
    for note in why.notes:
        click.echo(f"Note: {note}")
    if why.messages:
        click.echo("Last shutdown messages:")
    for when, message in reversed(why.messages):
        click.echo(f"  {clock(when)}  {message}")
