import contextlib
import csv
import os
import pwd
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click
import msgspec
from click.core import ParameterSource
lazy import htcondor2
lazy import rich
lazy from rich.table import Column, Table
lazy from rich.text import Text

from vacuum import site
from vacuum.account import become, find_account
from vacuum.accounting.audit import acknowledge, audit
from vacuum.accounting.jobs import Policy
from vacuum.accounting.ledger import open_ledger
from vacuum.accounting.run import Places, Report, Run, load_policy
from vacuum.accounting.usage import Usage, usage_table
from vacuum.cli._options import config_option, json_option
from vacuum.errors import VacuumError
lazy from vacuum.accounting.daemon import run_forever
lazy from vacuum.log import logging_to

_FILE = click.Path(dir_okay=False, path_type=Path)
_DIRECTORY = click.Path(file_okay=False, path_type=Path)
_DAY = click.DateTime(["%Y-%m-%d"])
_SHARED = {
    "config_path": config_option,
    "history": click.option("--history", type=_FILE, help="The live history file.  [default: HTCondor's]"),
    "per_job_dir": click.option(
        "--per-job-dir", type=_DIRECTORY, help="A per-job history directory to read."
    ),
    "spool": click.option("--spool", type=_DIRECTORY, help="SSM's queue.  [default: apel_spool]"),
    "state_dir": click.option(
        "--state-dir", type=_DIRECTORY, default=site.APEL_DIR, show_default=True, help="Holds the ledger."
    ),
    "as_json": json_option,
}
_dry_run_option = click.option("--dry-run", is_flag=True, help="Print the messages, and change nothing.")


def _shared_options[F: Callable[..., None]](function: F) -> F:
    for option in reversed(_SHARED.values()):
        function = option(function)
    return function


@click.group(invoke_without_command=True)
@_shared_options
@_dry_run_option
@click.option("--rescan", is_flag=True, help="Read the whole history again. No job is counted twice.")
@click.option("--wrong-site", metavar="NAME", help="Publish what went out under NAME under gocdb_sitename.")
@click.option("--daemon", is_flag=True, help="Run at every apel_interval_seconds, as the vacuum account.")
@click.option("--log", type=_FILE, help="With --daemon, log to this file, and rotate it.")
@click.pass_context
def command(
    context: click.Context,
    /,
    dry_run: bool,
    rescan: bool,
    wrong_site: str | None,
    daemon: bool,
    log: Path | None,
    **shared: Any,
) -> None:
    """Account finished machines to APEL, from HTCondor's history into SSM's spool."""
    if subcommand := context.invoked_subcommand:
        # Options mean the same before a subcommand as after it.
        given = {
            name for name in context.params if context.get_parameter_source(name) != ParameterSource.DEFAULT
        }
        if stray := given - shared.keys() - ({"dry_run"} if subcommand == "republish" else set()):
            raise click.UsageError(f"--{min(stray).replace('_', '-')} does not apply to {subcommand}")
        context.default_map = {subcommand: {name: context.params[name] for name in given}}
    elif daemon:
        if dry_run or rescan or wrong_site:
            raise click.UsageError("--daemon cannot be combined with --dry-run, --rescan or --wrong-site")
        become(find_account())  # The master falls back on root if it cannot find a daemon's account.
        with logging_to(log):
            run_forever(_places(shared), shared["config_path"])
    else:
        _run(_places(shared), shared, dry_run, lambda run: run.account(rescan=rescan, wrong_site=wrong_site))


@command.command()
@_shared_options
@_dry_run_option
@click.option("--from", "first", type=_DAY, required=True, help="The first day, in UTC.")
@click.option("--to", "last", type=_DAY, help="The last day, in UTC.  [default: no limit]")
def republish(first: datetime, last: datetime | None, dry_run: bool, **shared: Any) -> None:
    """Publish again the jobs that ended on these days."""
    if last and last < first:
        raise click.UsageError("--to is before --from")
    start, end = (int(day.replace(tzinfo=UTC).timestamp()) for day in (first, last or datetime.max))
    places = Places(shared["state_dir"], spool=shared["spool"])
    _run(places, shared, dry_run, lambda run: run.republish(start, end + 86400))


@command.command()
@_shared_options
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def usage(as_csv: bool, **shared: Any) -> None:
    """Show the usage per VO and month."""
    if as_csv and shared["as_json"]:
        raise click.UsageError("give --csv or --json, not both")
    _become_owner(shared["state_dir"])
    with open_ledger(shared["state_dir"], is_dry=True, must_exist=True) as ledger:
        rows = usage_table(ledger)
    if shared["as_json"]:
        click.echo(msgspec.json.encode(rows))
    elif as_csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(Usage.__struct_fields__)
        for month, vo, *figures in map(msgspec.structs.astuple, rows):
            # A spreadsheet would take such a name for a formula.
            writer.writerow([month, "'" * vo.startswith(tuple("=+-@")) + vo, *figures])
    else:
        _print_table(rows)


@command.command()
@_shared_options
@click.option("--acknowledge", "forget", is_flag=True, help="Stop reporting known gaps and set-aside ads.")
def check(forget: bool, **shared: Any) -> None:
    """Check that the history, the spool and the sync totals agree."""
    places, policy = _places(shared), _policy_as_owner(shared)
    if forget:
        acknowledge(places)
    with _progress() as progress:
        result = audit(places, policy, progress)
    if shared["as_json"]:
        click.echo(msgspec.json.encode(result))
    else:
        _print_table(result.months)
        click.echo(f"{result.unsent_messages:,} messages wait in the spool.")
    _fail_on(result.faults)


def _run(places: Places, shared: dict[str, Any], dry_run: bool, action: Callable[[Run], Report]) -> None:
    policy = _policy_as_owner(shared)
    # With --json, a dry run prints its counts alone.
    preview = (lambda message: shared["as_json"] or sys.stdout.write(message)) if dry_run else None
    with _progress(wanted=not dry_run) as progress:
        report = action(Run(places, policy, preview=preview, progress=progress))
    if shared["as_json"]:
        click.echo(msgspec.json.encode(report))
    else:
        read = f"Read {report.ads_read:,} ads with {report.new_jobs:,} new jobs. " * bool(report.ads_read)
        done = f"{report.published_jobs:,} jobs in {report.messages:,} messages."
        click.echo(f"{read}{'Would publish' if dry_run else 'Published'} {done}", err=dry_run)
    for warning in report.warnings:
        click.echo(f"Warning: {warning}", err=True)
    _fail_on(report.faults)


def _places(shared: dict[str, Any]) -> Places:
    history = shared["history"]
    if not history and not shared["per_job_dir"] and not (history := htcondor2.param.get("HISTORY")):
        raise VacuumError("HTCondor's config names no HISTORY file; give --history or --per-job-dir")
    return Places(shared["state_dir"], history and Path(history), shared["per_job_dir"], shared["spool"])


def _policy_as_owner(shared: dict[str, Any]) -> Policy:
    policy = load_policy(shared["config_path"])
    _become_owner(shared["state_dir"])
    return policy


def _become_owner(state_dir: Path) -> None:
    """Files that root left in the state directory would stop the periodic runs."""
    if os.getuid() == 0 and state_dir.exists():
        with contextlib.suppress(KeyError):  # No account has that number, so none has periodic runs.
            become(pwd.getpwuid(state_dir.stat().st_uid))


@contextlib.contextmanager
def _progress(*, wanted: bool = True) -> Iterator[Callable[[str], None]]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda _: None
        return
    try:
        yield lambda text: click.echo(f"\r{text}\x1b[K", nl=False, err=True)
    finally:
        click.echo("\r\x1b[K", nl=False, err=True)


def _print_table(rows: Sequence[msgspec.Struct]) -> None:
    if rows:
        fields = msgspec.structs.asdict(rows[0])
        columns = (
            Column(
                name.replace("_", " "), justify="left" if isinstance(value, str) else "right", overflow="fold"
            )
            for name, value in fields.items()
        )
        table = Table(*columns, box=None)
        for row in map(msgspec.structs.astuple, rows):
            table.add_row(
                *(Text(cell or "-" if isinstance(cell, str) else f"{round(cell, 1):,}") for cell in row)
            )
        rich.print(table)


def _fail_on(faults: list[str]) -> None:
    for fault in faults[:-1]:
        click.echo(f"Error: {fault}", err=True)
    if faults:
        raise VacuumError(faults[-1])
