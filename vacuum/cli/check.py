import json
from pathlib import Path

import click

from vacuum.cli._options import config_option, json_option
from vacuum.config.load import as_keys, load_config
from vacuum.errors import VacuumError


@click.command()
@config_option
@json_option
def command(config_path: Path | None, as_json: bool) -> None:
    """Report every problem in the configuration."""
    config = load_config(config_path)
    for problem in config.problems:
        click.echo(problem, err=True)
    if count := len(config.errors):
        raise VacuumError(f"the configuration has {count} error{'s' * (count > 1)}")
    unusable = [label for label in config.broken if label.endswith("*")]
    if as_json:
        machinetypes = {name: as_keys(machinetype) for name, machinetype in config.machinetypes.items()}
        click.echo(json.dumps({"machinetypes": machinetypes, "settings": as_keys(config.settings)}, indent=2))
    elif not unusable:
        click.echo(f"The configuration is sound. Machine types: {', '.join(config.machinetypes) or 'none'}")
    if unusable:
        raise VacuumError(f"the configuration is sound, but a pipe gives no {', '.join(unusable)} types")
