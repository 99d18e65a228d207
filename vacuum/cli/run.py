import importlib
import sys
import tempfile
from pathlib import Path

import click

from vacuum.account import drop_root
from vacuum.cli._local import local_machine
from vacuum.cli._options import config_option
from vacuum.errors import VacuumError
from vacuum.machine.blame import blame
from vacuum.machine.prepare import prepare
from vacuum.machine.runtimes import runtime_class
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.supervisor import Supervisor
from vacuum.quarantine.close import close


@click.command()
@click.argument("machinetype")
@config_option
@click.option("--console", is_flag=True, help="Also print what the guest printed, which may hold its keys.")
def command(machinetype: str, config_path: Path | None, console: bool) -> None:
    """Run one machine here, with no pool, and print its shutdown message.

    Exits with 0 for codes below 400, and otherwise with the code's first digit.
    """
    spec, slot = local_machine(config_path, machinetype)
    if spec.machinetype.machine_model != "process":
        runtime_class(spec.machinetype.machine_model)  # Imported while root's Python is still readable.
        for module in ("sources", "download", "signature"):
            importlib.import_module(f"vacuum.images.{module}")
        drop_root()
    with tempfile.TemporaryDirectory(prefix="vacuum-") as directory:
        sandbox = Sandbox(Path(directory))
        try:
            machine = prepare(sandbox, spec, slot)
            if sys.stderr.isatty():
                where = f"its console is {sandbox.console}"
                click.echo(f"Running {machine.hostname}; {where}. Ctrl-C stops it.", err=True)
            outcome = Supervisor(machine, sandbox).run()
        except (VacuumError, OSError) as error:
            outcome = blame(error)
        sandbox.entry.update(outcome=outcome)
        close(sandbox.entry, outcome)
        if console:
            click.echo(sandbox.console.read_bytes(), err=True, nl=False)
    click.echo(outcome)
    sys.exit(0 if outcome.code < 400 else outcome.code_class)
