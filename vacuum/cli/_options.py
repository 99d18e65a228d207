"""Options that several subcommands share."""

from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(exists=True, path_type=Path),
    help="A file, or a directory of *.conf.  [default: /etc/vacuum.d and /etc/vacuum.conf]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
