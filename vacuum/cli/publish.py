import json
import stat
from pathlib import Path

import click
from rich.console import Console
from rich.progress import Progress

from transfer_plugins.failures import TransferError
from transfer_plugins.listing import walk
from transfer_plugins.parrot.index import INDEX
from transfer_plugins.parrot.publish import publish
from vacuum.cli._options import json_option, unused_config_option
from vacuum.errors import VacuumError


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@json_option
@unused_config_option
def command(directory: Path, as_json: bool) -> None:
    """Index DIRECTORY, so that any web server can serve it as a software tree."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Reading files", total=None)
        try:
            root = publish(directory, lambda done, total: progress.update(task, completed=done, total=total))
        except TransferError as error:
            raise VacuumError(str(error)) from error
    entries = walk(root)
    sizes = [entry.size for entry in entries if stat.S_ISREG(entry.mode)]
    links = sum(entry.target is not None for entry in entries)
    if as_json:
        summary = {"index": str(directory / INDEX), "files": len(sizes), "links": links, "bytes": sum(sizes)}
        click.echo(json.dumps(summary, indent=2))
    else:
        click.echo(
            f"Wrote {directory / INDEX}. Files: {len(sizes):,}, links: {links:,}, bytes: {sum(sizes):,}"
        )
