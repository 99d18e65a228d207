import json
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click
import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

from vacuum import site
from vacuum.account import become, find_account
from vacuum.cli._options import config_option, json_option
from vacuum.config.load import config_files, load_config
from vacuum.errors import VacuumError
from vacuum.targets import LOCAL, credentials, registry
from vacuum.targets.access import open_access, stage_of
from vacuum.targets.ledger import load_ledger
from vacuum.targets.registry import System, Target
from vacuum.templates.tokens import read_idtokens
lazy from vacuum.pressure.machines import Phase
lazy from vacuum.pressure.schedd import Queue  # HTCondor's library notes who the user is when it is loaded.
lazy from vacuum.pressure.state import load_state

_SETTINGS: dict[str, tuple[Any, str]] = {
    "batch": (click.Choice(get_args(System.__value__), case_sensitive=False), "The batch system."),
    "login": (str, "USER@HOST[:PORT] of its login node.  [default: this host, with no SSH]"),
    "queue": (str, "Its queue or partition."),
    "project": (str, "The project or account to charge."),
    "submit_options": (str, "More options for its submit command."),
    "schedd": (str, "The name of another pool's schedd."),
    "pool": (str, "HOST[:PORT] of that pool's collector."),
    "directory": (str, "Where the site keeps the bundle. Its nodes must see it."),
    "scratch": (str, "Where machines run on its nodes.  [default: their temporary directory]"),
    "max_job_seconds": (int, "Its time limit. Machines' lifetimes are cut to fit."),
    "core_hours": (float, "The most that machines may use there, in all."),
    "max_pending": (int, "The most machines that wait there."),
    "max_per_cycle": (int, "The most machines sent there in a cycle."),
    "full_starts": (int, "It is full if no more than these have started...  [default: 2]"),
    "full_seconds": (int, "...in this time, while machines waited.  [default: 600]"),
}


def _settings[F: Callable[..., None]](function: F) -> F:
    token = click.Path(exists=True, dir_okay=False, path_type=Path)
    function = click.option("--token", type=token, help="A file with an IDTOKEN for that pool.")(function)
    for field, (kind, text) in reversed(_SETTINGS.items()):
        function = click.option(registry.option(field), type=kind, help=text)(function)
    return function


_name = click.argument("name", type=str.lower)


@click.group()
def command() -> None:
    """Register other batch systems and pools, which machine types name in htcondor_targets."""


@command.command()
@_name
@_settings
def add(name: str, token: Path | None, **settings: Any) -> None:
    """Register an allocation, make its key, and validate the login."""
    if name in registry.names():
        raise VacuumError(f"there is a target named {name} already; change it with `vacuum target set`")
    target = registry.target_from({"name": name} | _given(settings))
    _register(target, _token(target, token))
    if target.login:
        click.echo(f"Add this line to ~/.ssh/authorized_keys of {target.login}:\n", err=True)
        click.echo(credentials.set_up_login(target))
        click.pause("\nPress a key when that is done.", err=True)
    try:
        _validate(target)
    except VacuumError as error:
        raise VacuumError(
            f"{error}; {name} is registered, so next run `vacuum target check {name}`"
        ) from None


@command.command("set")
@_name
@_settings
@click.option(
    "--unset",
    type=click.Choice([field.replace("_", "-") for field in _SETTINGS]),
    metavar="OPTION",
    multiple=True,
    help="Return an option, such as core-hours, to its default.",
)
def change(name: str, token: Path | None, unset: tuple[str, ...], **settings: Any) -> None:
    """Change a target. `local` takes the caps and the meaning of full."""
    past = registry.load(name)
    kept = {
        key: value
        for key, value in msgspec.structs.asdict(past).items()
        if key.replace("_", "-") not in unset
    }
    target = registry.target_from(kept | _given(settings))
    secret = _token(target, token)
    _become_account()
    if (target.place, target.directory) != (past.place, past.directory):
        _leave(past)
    _register(target, secret)
    if target.login:
        credentials.set_up_login(target)


@command.command()
@_name
@click.argument("members", nargs=-1, required=True, type=str.lower)
@click.option("--order", type=click.Choice(["fill", "balance"]), default="fill", show_default=True)
def group(name: str, members: tuple[str, ...], order: str) -> None:
    """Name several targets or groups, to be filled in order or balanced."""
    if name in registry.names() and not registry.load(name).members:
        raise VacuumError(f"{name} is a target, not a group")
    _register(registry.target_from({"name": name, "members": members, "order": order}), None)


@command.command()
@_name
def check(name: str) -> None:
    """Validate the login and the batch system, and install the bundle there."""
    _become_account()
    for target in registry.resolve("fill", [name]).leaves().values():
        _validate(target)


@command.command()
@_name
def key(name: str) -> None:
    """Print the public half of a target's key."""
    if not registry.load(name).login:
        raise VacuumError(f"{name} is not reached over SSH")
    click.echo((registry.directory_of(name) / "key.pub").read_text().strip())


@command.command()
@_name
@config_option
def remove(name: str, config_path: Path | None) -> None:
    """Forget a target, with its credentials and its count of core-hours."""
    machinetypes = load_config(config_path).machinetypes if config_files(config_path) else {}
    if users := [
        each.name for each in machinetypes.values() if name in map(str.lower, each.htcondor_targets)
    ]:
        raise VacuumError(f"{name} is in the htcondor_targets of {', '.join(users)}")
    _become_account()
    target = registry.load(name)
    if groups := [other for other in registry.names() if name in registry.load(other).members]:
        raise VacuumError(f"{name} is a member of {', '.join(groups)}")
    if name == LOCAL:
        raise VacuumError("the local pool cannot be removed; leave it out of htcondor_targets")
    if not target.members:
        _leave(target)
    credentials.token_file(name).unlink(missing_ok=True)
    shutil.rmtree(registry.directory_of(name))


@command.command("list")
@json_option
def show(as_json: bool) -> None:
    """Show each target, its machines, and what holds it back."""
    machines, state = Queue().machines(), load_state(site.PRESSURE_DIR)
    running = Counter(machine.target for machine in machines if machine.phase is Phase.RUNNING)
    waiting = Counter(machine.target for machine in machines if machine.is_waiting)
    table, rows = Table("target", "where", "running", "waiting", "core-hours", "state", box=None), {}
    for target in map(registry.load, registry.names()):
        name, used = target.name, load_ledger(target.name).core_hours
        notes = state.notes_on(name, time.time())
        counts = {"running": running[name], "waiting": waiting[name], "core_hours_used": used}
        rows[name] = msgspec.to_builtins(target) | counts | {"notes": notes}
        hours = f"{used:.1f}" + (f" of {target.core_hours:g}" if target.core_hours else "")
        cells = [running[name], waiting[name], hours * (name != LOCAL)] * (not target.members)
        table.add_row(*(Text(str(cell)) for cell in (name, target.place, *cells, "; ".join(notes))))
    if as_json:
        click.echo(json.dumps({"targets": rows}, indent=2))
    else:
        Console(width=None if sys.stdout.isatty() else 200).print(table)


def _given(settings: dict[str, Any]) -> dict[str, Any]:
    given = {field: value for field, value in settings.items() if value is not None}
    if "directory" in given:  # A relative path starts in the remote home directory.
        given["directory"] = given["directory"].removeprefix("~/")
    return given


def _become_account() -> None:
    if not site.TARGET_DIR.is_dir():
        raise VacuumError(f"{site.TARGET_DIR} is missing; run `vacuum install` first")
    credentials.make_home()
    become(find_account())
    os.chdir("/")


def _token(target: Target, path: Path | None) -> bytes | None:
    if path is None:
        return None
    if not target.schedd:
        raise VacuumError("--token applies only to another pool")
    return read_idtokens(path)


def _register(target: Target, token: bytes | None) -> None:
    _become_account()
    if target.login or token:
        credentials.in_home()
    registry.save(target)
    if token:
        credentials.keep_token(target.name, token)


def _leave(target: Target) -> None:
    """Delete the machine types' keys from where they were staged. A job that is there would be orphaned."""
    if count := Queue().jobs_at(target.name):
        advice = "take it out of htcondor_targets, and let them end"
        raise VacuumError(f"{count} jobs still need {target.name} as it is; {advice}")
    shutil.rmtree(stage_of(target), ignore_errors=True)


def _validate(target: Target) -> None:
    if target.name != LOCAL:
        with Console(stderr=True).status(f"Checking {target.name}, and making its bundle"):
            open_access(target)
    for fingerprint in credentials.host_keys(target):
        click.echo(f"Its host key: {fingerprint}", err=True)
    click.echo(f"{target.name} works: {target.place}", err=True)
