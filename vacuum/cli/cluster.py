"""HTCondor's library notes who the user is when it is loaded, so it is imported only once that is settled."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import click
import msgspec
import rich
from rich.console import Console

from vacuum import site
from vacuum.account import become, find_account
from vacuum.cli._options import config_option, json_option
from vacuum.clusters import store
from vacuum.clusters.definition import MAX_SIZE, read_definition
from vacuum.clusters.middleware import middleware_named
from vacuum.clusters.store import Folder, Stage
from vacuum.errors import VacuumError
from vacuum.pressure.state import load_state
lazy from vacuum.clusters.create import create as create_cluster
lazy from vacuum.clusters.display import as_table, as_text
lazy from vacuum.clusters.report import Layer, report, summarise
lazy from vacuum.clusters.shell import run_shell
lazy from vacuum.pressure.schedd import Queue

_name = click.argument("name")
_wait = click.option(
    "--wait",
    "seconds",
    type=click.IntRange(0),
    default=300,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for it. With 0, return at once.",
)


@click.group()
def command() -> None:
    """Run HTCondor, Work Queue or Spark clusters on this pool and its targets."""


@command.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_wait
@config_option
def create(file: Path, seconds: int, config_path: Path | None) -> None:
    """Create the cluster that FILE describes, and wait for its head."""
    definition = read_definition(file)
    become(find_account())
    _need_pressure()
    with Console(stderr=True).status("Choosing package versions"):
        folder = create_cluster(definition)
    if seconds:
        _await(folder, "start", seconds, lambda: _has_started(folder))
    click.echo(f"{folder.name} is {folder.status().stage}. To use it: `vacuum cluster shell {folder.name}`.")


@command.command("list")
@json_option
@config_option
def list_(as_json: bool, config_path: Path | None) -> None:
    """List the clusters."""
    rows, faults = [], []
    for folder in store.folders():
        try:
            rows.append(summarise(folder, Queue()))
        except VacuumError as error:
            if folder.path.exists():
                faults.append(str(error))
    if as_json:
        click.echo(msgspec.json.encode(rows))
    else:
        rich.print(as_table(rows))
    if faults:
        raise VacuumError("; ".join(dict.fromkeys(faults)))


@command.command()
@_name
@json_option
@config_option
def show(name: str, as_json: bool, config_path: Path | None) -> None:
    """Show a cluster, and trace any failure to its layer."""
    found = report(store.folder_named(name), load_state(site.PRESSURE_DIR))
    click.echo(msgspec.json.encode(found) if as_json else as_text(found))


@command.command()
@_name
@click.argument("size", type=click.IntRange(0, MAX_SIZE))
@config_option
def resize(name: str, size: int, config_path: Path | None) -> None:
    """Change the number of workers. The youngest go first, and their tasks run again."""
    become(find_account())
    with store.locked():
        cluster = (folder := store.folder_named(name)).cluster()
        definition = msgspec.structs.replace(cluster.definition, size=size)
        folder.save(msgspec.structs.replace(cluster, definition=definition))
    click.echo(f"{folder.name} goes from {cluster.definition.size} to {size} workers.")


@command.command()
@_name
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1, type=click.UNPROCESSED)
@config_option
def shell(name: str, words: tuple[str, ...], config_path: Path | None) -> None:
    """Start a shell, or run a command, in which the middleware's tools use the cluster."""
    folder = store.folder_named(name)
    if not words and sys.stderr.isatty():
        click.echo(middleware_named(folder.cluster().definition.middleware).USAGE, err=True)
    sys.exit(run_shell(folder, words))


@command.command()
@_name
@_wait
@config_option
def delete(name: str, seconds: int, config_path: Path | None) -> None:
    """End a cluster, with its jobs and credentials."""
    become(find_account())
    with store.locked():
        (folder := store.folder_named(name)).deletion.touch()
    if seconds:
        _await(folder, "end", seconds, lambda: not folder.path.exists())
    click.echo(f"{folder.name} is {'ending' if folder.path.exists() else 'gone'}.")


def _need_pressure() -> None:
    if load_state(site.PRESSURE_DIR).is_stale(time.time()):
        raise VacuumError(
            "the pressure script is not running; it needs `vacuum install` and a config, even an empty one"
        )


def _has_started(folder: Folder) -> bool:
    if not folder.path.exists():
        raise VacuumError(f"{folder.name} ended before its head had started")
    if folder.status().stage is Stage.RUNNING:
        return True
    trouble = report(folder, load_state(site.PRESSURE_DIR)).trouble
    if trouble and trouble.layer is not Layer.SUBMISSION and trouble.cause[0].isdigit():
        raise VacuumError(f"the head of {folder.name} failed, and will be tried again: {trouble.cause}")
    return False


def _await(folder: Folder, verb: str, seconds: int, is_done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + seconds
    with Console(stderr=True).status(f"Waiting for {folder.name} to {verb}"):
        while not is_done():
            _need_pressure()
            if time.monotonic() > deadline:
                advice = f"see `vacuum cluster show {folder.name}`"
                raise VacuumError(f"{folder.name} has yet to {verb} after {seconds} seconds; {advice}")
            time.sleep(0.5)
