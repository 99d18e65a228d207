import os
import time
from pathlib import Path

import click
import msgspec

from vacuum import site
from vacuum.account import become, find_account
from vacuum.cli._options import config_option, json_option
from vacuum.errors import VacuumError
from vacuum.quarantine.entry import Entry, Record, entries
from vacuum.quarantine.sweep import sweep
from vacuum.space import walk
from vacuum.times import clock

_FILES_SHOWN = 50


@click.group()
def command() -> None:
    """The disks, console logs and outputs that this node keeps of its machines."""


@command.command("list")
@click.option("--type", "machinetype", help="Only this machine type.")
@config_option
@json_option
def list_entries(machinetype: str | None, config_path: Path | None, as_json: bool) -> None:
    """List the machines, oldest first."""
    found = [pair for pair in _records() if not machinetype or pair[1].machinetype == machinetype.lower()]
    if as_json:
        click.echo(msgspec.json.encode([_facts(*pair) for pair in found]))
        return
    rows = [("UUID", "TYPE", "JOB", "CREATED", "MB", "OUTCOME")]
    for _, record in found:
        job, size = "".join(record.job_id.split("#")[1:2]), f"{record.size_bytes / 1e6:,.1f}"
        ending = (size, str(record.outcome)) if record.ended else ("-", "not ended")
        rows.append((record.uuid[:8], record.machinetype, job, clock(record.created), *ending))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    click.echo("\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows))


@command.command()
@click.argument("machine")
@config_option
@json_option
def show(machine: str, config_path: Path | None, as_json: bool) -> None:
    """Show one machine, given the start of its UUID, its host name, or the id of the job that ran it."""
    found = [pair for pair in _records() if _is_named(pair[1], machine)]
    if len(found) != 1:
        raise VacuumError(f"{len(found) or 'no'} machines in the quarantine match {machine!r}")
    entry, record = found[0]
    facts = _facts(entry, record) | {"size_bytes": record.size_bytes or entry.own_bytes()}
    # Guests name their files, so the names are made safe to print.
    files = sorted(
        (ascii(os.path.relpath(path, entry.path))[1:-1], status.st_size) for path, status in walk(entry.path)
    )
    if as_json:
        click.echo(msgspec.json.encode(facts | {"files": dict(files)}))
        return
    facts |= {key: clock(when) for key in ("created", "started", "ended") if (when := getattr(record, key))}
    facts["usage"] = f"{record.usage.cpu_seconds:,.0f} CPU seconds, {record.usage.memory_mb:,.0f} MiB"
    for key, value in facts.items():
        if value is not None and key != "version":
            click.echo(f"{key:14} {value}")
    for name, size in files[:_FILES_SHOWN]:
        click.echo(f"{size:>14,} {name}")
    if more := files[_FILES_SHOWN:]:
        click.echo(f"and {len(more):,} more files")


@command.command("sweep")
@config_option
def sweep_now(config_path: Path | None) -> None:
    """Destroy guests whose jobs are gone, and expire entries. Each worker does this every minute."""
    become(find_account())
    faults = []
    for deed in sweep(_directory(), time.time()):
        if deed.fault:
            faults.append(f"cannot {deed.text}: {deed.fault}")
        else:
            click.echo(f"done: {deed.text}")
    if faults:
        raise VacuumError("; ".join(faults))


def _directory() -> Path:
    if not site.QUARANTINE_DIR.is_dir():
        raise VacuumError(f"{site.QUARANTINE_DIR} is missing; this is not a worker node")
    if os.getuid() not in (0, site.QUARANTINE_DIR.stat().st_uid):
        raise VacuumError(f"run this as {site.ACCOUNT} or as root")
    return site.QUARANTINE_DIR.resolve()


def _records() -> list[tuple[Entry, Record]]:
    pairs = [(entry, record) for entry in entries(_directory()) if (record := entry.record())]
    return sorted(pairs, key=lambda pair: pair[1].created)


def _is_named(record: Record, name: str) -> bool:
    start = name.lower().removeprefix(f"{record.machinetype}-")
    return record.uuid.startswith(start) or name in (record.job_id, *record.job_id.split("#")[1:2])


def _facts(entry: Entry, record: Record) -> dict[str, object]:
    return msgspec.structs.asdict(record) | {"directory": str(entry.path)}
