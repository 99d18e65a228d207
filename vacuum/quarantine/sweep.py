"""Destroy guests whose jobs are gone, and keep the quarantine within its time and size."""

import contextlib
import subprocess
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vacuum.errors import VacuumError
from vacuum.machine.runtimes.docker.wire import find_socket
from vacuum.outcome import Outcome
from vacuum.programs import SEARCH_PATH
from vacuum.quarantine.close import close, kill_writers
from vacuum.quarantine.entry import Entry, entries
from vacuum.space import bytes_on_disk, capacity, free_bytes

_LOST = Outcome(700, "Lost: the job vanished")
_DAY = 86400
_DAYS_WITHOUT_RECORD = 3
_RESERVE_BYTES = 2 * 10**9  # Twice what a node needs to take machines.


class Deed(NamedTuple):
    text: str
    fault: str | None = None


class _Finished(NamedTuple):
    ended: float
    keep_days: float
    size: int
    path: Path


def sweep(directory: Path, now: float) -> Iterator[Deed]:
    """One entry's trouble does not keep the sweep from the others."""
    finished = []
    for entry in entries(directory):
        record = entry.record()
        if not (record and record.ended):
            if entry.is_alive():
                continue
            if record:
                yield _attempt(f"close {entry.path.name}, whose job is gone", partial(close, entry, _LOST))
            else:
                kill_writers(entry.path)
        finished.append(_finished(entry))
    if find_socket():
        yield from _sweep_containers()
    yield from _expire(directory, _with_evicted_bases(finished), now)


def _finished(entry: Entry) -> _Finished:
    """On a full disk an entry cannot be closed, and it must still be able to go."""
    record = entry.record()
    if record and record.ended:
        return _Finished(record.ended, record.keep_days, record.size_bytes, entry.path)
    ended, days = (
        (record.created, record.keep_days) if record else (entry.path.stat().st_mtime, _DAYS_WITHOUT_RECORD)
    )
    return _Finished(ended, days, entry.own_bytes(), entry.path)


def _with_evicted_bases(finished: list[_Finished]) -> list[_Finished]:
    """An image that only ended machines hold counts once, for the latest of them."""
    counted, links = [], Counter[int]()
    for each in sorted(finished):
        size = each.size
        with contextlib.suppress(FileNotFoundError):
            base = Entry(each.path).base.stat()
            links[base.st_ino] += 1
            if links[base.st_ino] == base.st_nlink:
                size += bytes_on_disk(base)
        counted.append(each._replace(size=size))
    return counted


def _sweep_containers() -> Iterator[Deed]:
    from vacuum.machine.runtimes.docker.remove import remove_strays

    try:
        yield from (Deed(f"remove the containers of {path}") for path in remove_strays())
    except VacuumError as error:
        yield Deed("look for stray containers", str(error))


def _expire(directory: Path, finished: list[_Finished], now: float) -> Iterator[Deed]:
    """Living machines neither count nor go. The size limit is the one that the latest machine brought."""
    records = [record for entry in entries(directory) if (record := entry.record())]
    latest = max(records, key=lambda record: record.created, default=None)
    available = sum(each.size for each in finished) + free_bytes(directory) - _RESERVE_BYTES
    room = limit = min(available, capacity(directory, latest.quarantine_gb if latest else None))
    for ended, days, size, path in sorted(finished, reverse=True):
        if days > 0 and now > ended + days * _DAY:
            yield _attempt(f"delete {path.name}, which has expired", partial(_delete, path))
        elif size > limit or (room := room - size) < 0:  # One outsized entry does not push all others out.
            yield _attempt(f"delete {path.name}, as the quarantine is full", partial(_delete, path))


def _delete(path: Path) -> None:
    """A guest may leave directories that are unreadable, or deeper than any path can be."""
    Entry(path).base.unlink(missing_ok=True)  # The cache's image must stay read-only.
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf", "--one-file-system"]):
        result = subprocess.run(
            [*command, str(path)], env={"PATH": SEARCH_PATH}, capture_output=True, check=False
        )
    if result.returncode:
        raise VacuumError(ascii(result.stderr[:200]))


def _attempt(text: str, action: Callable[[], None]) -> Deed:
    try:
        action()
    except (VacuumError, OSError) as error:
        return Deed(text, str(error))
    return Deed(text)
