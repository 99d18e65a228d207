from pathlib import Path

import click

from vacuum import install


@click.command()
@click.option(
    "--role",
    "roles",
    type=click.Choice(install.ROLES),
    multiple=True,
    help="May be repeated.  [default: both]",
)
@click.option(
    "--condor-config-dir",
    type=click.Path(path_type=Path),
    default=install.CONDOR_CONFIG_DIR,
    show_default=True,
)
@click.option("--dry-run", is_flag=True, help="Print the steps and change nothing.")
def command(roles: tuple[str, ...], condor_config_dir: Path, dry_run: bool) -> None:
    """Put the HTCondor drop-ins and print formats in place."""
    steps = install.plan(roles or install.ROLES, condor_config_dir)
    for step in steps:
        if not dry_run:
            step.apply()
        click.echo(f"would {step.description}" if dry_run else step.description)
    if not steps:
        click.echo("Already installed; nothing to do.")
    elif not dry_run:
        click.echo("Run condor_reconfig to apply this.")
