from pathlib import Path

import click

from vacuum import install, versions
from vacuum.cli._installing import apply, installing_options


@click.command()
@click.option(
    "--role",
    "roles",
    type=click.Choice(install.ROLES),
    multiple=True,
    help="May be repeated.  [default: both]",
)
@click.option(
    "--config",
    "config_path",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="Have the daemons read this file or directory, in place of /etc/vacuum.d and /etc/vacuum.conf.",
)
@installing_options
def command(roles: tuple[str, ...], config_path: Path | None, condor_config_dir: Path, dry_run: bool) -> None:
    """Put the HTCondor drop-ins and print formats in place."""
    steps = install.plan(roles or install.ROLES, condor_config_dir, config_path)
    apply(steps, dry_run=dry_run, otherwise="Already installed; nothing to do.")
    if version := versions.installed_version():
        for limit in versions.limits(version):
            click.echo(f"Warning: {limit}", err=True)
