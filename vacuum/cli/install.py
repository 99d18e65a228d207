from pathlib import Path

import click

from vacuum import install
from vacuum.cli._installing import apply, installing_options


@click.command()
@click.option(
    "--role",
    "roles",
    type=click.Choice(install.ROLES),
    multiple=True,
    help="May be repeated.  [default: both]",
)
@installing_options
def command(roles: tuple[str, ...], condor_config_dir: Path, dry_run: bool) -> None:
    """Put the HTCondor drop-ins and print formats in place."""
    steps = install.plan(roles or install.ROLES, condor_config_dir)
    apply(steps, dry_run=dry_run, otherwise="Already installed; nothing to do.")
