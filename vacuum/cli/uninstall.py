from pathlib import Path

import click

from vacuum import install
from vacuum.cli._installing import apply, installing_options
from vacuum.cli._options import unused_config_option


@click.command()
@installing_options
@unused_config_option
def command(condor_config_dir: Path, dry_run: bool) -> None:
    """Take the drop-ins and print formats out again. The config, logs and stored data stay."""
    apply(install.removal(condor_config_dir), dry_run=dry_run, otherwise="Not installed; nothing to do.")
