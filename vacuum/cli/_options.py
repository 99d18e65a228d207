"""Options that several subcommands share."""

from pathlib import Path

import click

from vacuum.errors import VacuumError
lazy from vacuum.config.load import load_config

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(exists=True, path_type=Path),
    help="A file, or a directory of *.conf.  [default: /etc/vacuum.d and /etc/vacuum.conf]",
)


def _complete_machinetype(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    try:
        return [
            name for name in load_config(ctx.params.get("config_path")).machinetypes if name.startswith(typed)
        ]
    except VacuumError, OSError:
        return []


machinetype_argument = click.argument("machinetype", shell_complete=_complete_machinetype)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
# So that a script can pass --config to any subcommand.
unused_config_option = click.option("--config", expose_value=False, hidden=True)
