from pathlib import Path

import click

from transfer_plugins.pack import PROGRAMS, pack
from vacuum.cli._options import unused_config_option


@click.command()
@click.argument("program", type=click.Choice(list(PROGRAMS)))
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".")
@unused_config_option
def command(program: str, directory: Path) -> None:
    """Write a plugin into DIRECTORY as one file, which a job can bring to any node with this Python."""
    pack(program, directory / program)
    click.echo(f"Wrote {directory / program}")
