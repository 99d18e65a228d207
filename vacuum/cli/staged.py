import contextlib
import dataclasses
import json
import os
from pathlib import Path

import click
from rich.console import Console

from transfer_plugins.engine import Run
from transfer_plugins.failures import TransferError
from transfer_plugins.settings import Settings
from vacuum.cli._options import json_option, unused_config_option
from vacuum.errors import VacuumError
lazy from transfer_plugins.globus import staging
lazy from transfer_plugins.globus.service import Service

_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_LONGEST_POLL = 30


@click.command()
@click.argument("area", type=_DIRECTORY)
@click.option("--credentials", type=_DIRECTORY, help="A directory with the token, in globus.use.")
@click.option("--client-file", type=click.Path(exists=True, dir_okay=False), help="Or a client identity.")
@click.option("--wait", is_flag=True, help="Go on until every task has ended.")
@click.option("--resubmit", is_flag=True, help="Make a new task for each one that has failed.")
@json_option
@unused_config_option
def command(
    area: Path, credentials: Path | None, client_file: str | None, wait: bool, resubmit: bool, as_json: bool
) -> None:
    """Follow the output that this account's jobs handed to Globus from AREA, and delete what has arrived."""
    given = {"_CONDOR_CREDS": credentials, "GLOBUS_CLIENT_FILE": client_file and Path(client_file).absolute()}
    environment = {"GLOBUS_DEADLINE_SECONDS": "1e9"} | os.environ
    environment |= {name: str(value) for name, value in given.items() if value}
    reports: dict[Path, staging.Report] = {}
    try:
        run = Run(Settings("globus", environment))
        with (
            contextlib.closing(Service(run)) as service,
            Console(stderr=True).status("Asking Globus") as status,
        ):
            active, pause = staging.hand_offs(area), 0.5
            while True:
                reports |= {path: staging.follow(service, path, resubmit=resubmit) for path in active}
                active, resubmit = [path for path in active if reports[path].state == "active"], False
                if not (wait and active):
                    break
                status.update(f"Waiting for {len(active)} of {len(reports)} tasks")
                run.sleep(pause := min(2 * pause, _LONGEST_POLL))
    except TransferError as error:
        raise VacuumError(str(error)) from error
    if as_json:
        click.echo(json.dumps([dataclasses.asdict(report) for report in reports.values()], indent=2))
    else:
        for report in reports.values():
            words = (
                f"{report.state:9}",
                report.job,
                report.directory,
                f"files: {report.files}",
                report.cause,
            )
            click.echo("  ".join(filter(None, words)))
        click.echo("" if reports else "Nothing of this account's is staged.\n", nl=False)
    if failed := sum(report.state == "failed" for report in reports.values()):
        raise VacuumError(f"{failed} of {len(reports)} hand-offs failed; their files are kept")
