from pathlib import Path

import click

from vacuum.cli._local import local_machine
from vacuum.cli._options import config_option
from vacuum.machine.prepare import new_machine
from vacuum.machine.runtimes import guest_locations
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import user_data


@click.command()
@click.argument("machinetype")
@config_option
def command(machinetype: str, config_path: Path | None) -> None:
    """Print a type's filled template, keys and all."""
    spec, slot = local_machine(config_path, machinetype)
    locations = guest_locations(spec.machinetype.machine_model, Sandbox(Path.cwd()))
    click.echo(user_data(spec, new_machine(spec, slot), locations), nl=False)
