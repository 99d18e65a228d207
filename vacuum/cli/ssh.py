import re
import subprocess
import sys
from pathlib import Path

import click
import htcondor2

from vacuum.cli._options import config_option
from vacuum.pressure.schedd import talking
from vacuum.research.ssh import ssh_command

_SSH_FAILED = 255


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@config_option
@click.argument("job")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(config_path: Path | None, job: str, arguments: tuple[str, ...]) -> None:
    """Log in as root to the VM of a running JOB. ARGUMENTS go to ssh, such as `-i KEY` or a command."""
    if not (match := re.fullmatch(r"([0-9]+)(?:\.([0-9]+))?", job)):
        raise click.BadParameter(f"{job!r} is not a job id such as 12.0")
    cluster, process = int(match[1]), int(match[2] or 0)
    # A machine's own job is the routed copy of the one that `condor_q -pr vacuum.cpf` shows.
    ids = f'ClusterId == {cluster} && ProcId == {process} || RoutedFromJobId == "{cluster}.{process}"'
    with talking("query the schedd"):
        ads = htcondor2.Schedd().query(
            f"({ids}) && JobStatus == 2 && RoutedToJobId is undefined && MATCH_VacuumBin isnt undefined",
            ["ClusterId", "ProcId", "MATCH_VacuumBin"],
        )
    if not ads:
        raise click.ClickException(f"job {job} is not a running VM")
    copy = f"{ads[0]['ClusterId']}.{ads[0]['ProcId']}"
    ssh = ssh_command(copy, ads[0]["MATCH_VacuumBin"])
    if (status := subprocess.call([*ssh, *arguments])) == _SSH_FAILED:
        advice = (
            f"if ssh gave no cause, `condor_ssh_to_job {copy} true` does: the job's account may need a shell"
        )
        click.echo(f"Error: no login to the VM; {advice}", err=True)
    sys.exit(status if status >= 0 else 128 - status)
