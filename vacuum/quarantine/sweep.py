"""Destroy guests whose jobs are gone, and keep the quarantine within its time and size."""

import contextlib
import fcntl
import itertools
import os
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from vacuum.errors import VacuumError
from vacuum.machine.runtimes.docker.wire import find_socket
from vacuum.outcome import Outcome
from vacuum.programs import SEARCH_PATH
from vacuum.quarantine.close import close, kill_writers
from vacuum.quarantine.entry import Entry, Record, entries, opened
from vacuum.space import bytes_on_disk, capacity, free_bytes
lazy from vacuum.machine.runtimes.docker.remove import remove_strays

_LOST = Outcome(700, "Lost: the job vanished")
_DAY = 86400
_DAYS_WITHOUT_RECORD = 3
_PATHS_PER_COMMAND = 500
_RESERVE_BYTES = 2 * 10**9  # Twice what a node needs to take machines.


class Deed(NamedTuple):
    text: str
    fault: str | None = None


class _Finished(NamedTuple):
    ended: float
    keep_days: float
    size: int
    entry: Entry


def sweep(directory: Path, now: float) -> Iterator[Deed]:
    """One entry's trouble does not keep the sweep from the others. A second sweep waits for the first."""
    # Any account could lock the directory itself.
    with opened(directory / ".sweep", os.O_CREAT) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        finished, records = [], []
        for entry in entries(directory):
            if record := entry.record():
                records.append(record)
            if not (record and record.ended):
                if entry.is_alive():
                    continue
                yield from _close(entry, record)
                record = entry.record()
            finished.append(_finished(entry, record))
        if find_socket():
            yield from _sweep_containers()
        # The size limit is the one that the latest machine brought.
        latest = max(records, key=lambda record: record.created, default=None)
        limit = capacity(directory, latest.quarantine_gb if latest else None)
        surplus = _surplus(_with_evicted_bases(finished), limit, free_bytes(directory), now)
        for batch in itertools.batched(surplus, _PATHS_PER_COMMAND, strict=False):
            yield from _delete(dict(batch))


def _close(entry: Entry, record: Record | None) -> Iterator[Deed]:
    if not record:
        kill_writers(entry.path)
        return
    deed = Deed(f"close {entry.path.name}, whose job is gone")
    try:
        close(entry, _LOST)
    except (VacuumError, OSError) as error:
        deed = Deed(deed.text, str(error))
    yield deed


def _finished(entry: Entry, record: Record | None) -> _Finished:
    """On a full disk an entry cannot be closed, and it must still be able to go."""
    if record and record.ended:
        return _Finished(record.ended, record.keep_days, record.size_bytes, entry)
    ended, days = (
        (record.created, record.keep_days) if record else (entry.path.stat().st_mtime, _DAYS_WITHOUT_RECORD)
    )
    return _Finished(ended, days, entry.own_bytes(), entry)


def _with_evicted_bases(finished: list[_Finished]) -> list[_Finished]:
    """An image that only ended machines hold counts once, for the latest of them. Sorts by age."""
    counted, links = [], Counter[int]()
    for each in sorted(finished, key=lambda each: each.ended):
        size = each.size
        with contextlib.suppress(FileNotFoundError):
            base = each.entry.base.stat()
            links[base.st_ino] += 1
            if links[base.st_ino] == base.st_nlink:
                size += bytes_on_disk(base)
        counted.append(each._replace(size=size))
    return counted


def _sweep_containers() -> Iterator[Deed]:
    try:
        yield from (Deed(f"remove the containers of {path}") for path in remove_strays())
    except VacuumError as error:
        yield Deed("look for stray containers", str(error))


def _surplus(finished: list[_Finished], limit: int, free: int, now: float) -> Iterator[tuple[Entry, str]]:
    """What must go, and why. `finished` is oldest first. Living machines neither count nor go."""
    room = limit = min(limit, sum(each.size for each in finished) + free - _RESERVE_BYTES)
    for ended, days, size, entry in reversed(finished):
        if days > 0 and now > ended + days * _DAY:
            yield entry, "which has expired"
        elif size > limit or (room := room - size) < 0:  # One outsized entry does not push all others out.
            yield entry, "as the quarantine is full"


def _delete(reasons: dict[Entry, str]) -> Iterator[Deed]:
    """A guest may leave directories that are unreadable, or deeper than any path can be."""
    for entry in reasons:
        with contextlib.suppress(OSError):
            entry.base.unlink()  # The cache's image must stay read-only.
    paths = [entry.path for entry in reasons]
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf", "--one-file-system"]):
        result = subprocess.run(
            [*command, *paths], env={"PATH": SEARCH_PATH}, capture_output=True, check=False
        )
    for entry, reason in reasons.items():
        fault = ascii(result.stderr[:200]) if entry.path.exists() else None
        yield Deed(f"delete {entry.path.name}, {reason}", fault)
