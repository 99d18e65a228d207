from pathlib import Path

import click

from vacuum.account import become, find_account
from vacuum.cli._options import config_option
from vacuum.log import logging_to

# HTCondor's library notes who the user is when it is loaded, so that must wait for `become`.
lazy from vacuum.pressure.daemon import run_forever, run_once


@click.command()
@config_option
@click.option("--once", is_flag=True, help="Run one cycle and exit.")
@click.option("--log", type=click.Path(path_type=Path), help="Log to this file, and rotate it.")
def command(config_path: Path | None, once: bool, log: Path | None) -> None:
    """Keep gated jobs waiting for each machine type.

    condor_master runs this. Started as root, it switches to the vacuum account.
    """
    become(find_account())  # The master falls back on root if it cannot find a daemon's account.
    with logging_to(log):
        (run_once if once else run_forever)(config_path)
