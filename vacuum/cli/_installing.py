"""What `install` and `uninstall` share."""

from collections.abc import Callable
from pathlib import Path

import click

from vacuum import install


def installing_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--dry-run", is_flag=True, help="Print the steps and change nothing."),
        click.option(
            "--condor-config-dir",
            type=click.Path(path_type=Path),
            default=install.CONDOR_CONFIG_DIR,
            show_default=True,
        ),
    ):
        function = option(function)
    return function


def apply(steps: list[install.Step], *, dry_run: bool, otherwise: str) -> None:
    for step in steps:
        if not dry_run:
            step.apply()
        click.echo(f"would {step.description}" if dry_run else step.description)
    if not steps:
        click.echo(otherwise)
    elif not dry_run:
        click.echo("Run condor_reconfig to apply this.")
