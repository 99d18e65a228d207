"""Destroy guests whose jobs are gone, and keep the quarantine within its time and size."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vacuum.errors import VacuumError
from vacuum.machine.runtimes.docker.wire import find_socket
from vacuum.machine.runtimes.spawn import SEARCH_PATH
from vacuum.outcome import Outcome
from vacuum.quarantine.close import close, kill_writers
from vacuum.quarantine.entry import Entry, entries
from vacuum.space import capacity, tree_bytes

_LOST = Outcome(700, "Lost: the job vanished")
_DAY = 86400
_DAYS_WITHOUT_RECORD = 3


class Deed(NamedTuple):
    text: str
    fault: str | None = None


def sweep(directory: Path, now: float) -> Iterator[Deed]:
    """One entry's trouble does not keep the sweep from the others."""
    for entry in entries(directory):
        record = entry.record()
        if (record and record.ended) or entry.is_alive():
            continue
        if record:
            yield _attempt(f"close {entry.path.name}, whose job is gone", partial(close, entry, _LOST))
        else:
            kill_writers(entry.path)
    if find_socket():
        yield from _sweep_containers()
    yield from _expire(directory, now)


def _sweep_containers() -> Iterator[Deed]:
    from vacuum.machine.runtimes.docker.remove import remove_strays

    try:
        yield from (Deed(f"remove the containers of {path}") for path in remove_strays())
    except VacuumError as error:
        yield Deed("look for stray containers", str(error))


def _expire(directory: Path, now: float) -> Iterator[Deed]:
    """Living machines neither count nor go. The size limit is the one that the latest machine brought."""
    finished, latest, gigabytes = [], 0.0, None
    for entry in entries(directory):
        if record := entry.record():
            if record.created > latest:
                latest, gigabytes = record.created, record.quarantine_gb
            if record.ended:
                finished.append((record.ended, record.keep_days, record.size_bytes, entry.path))
        elif not entry.is_alive():
            finished.append(
                (entry.path.stat().st_mtime, _DAYS_WITHOUT_RECORD, tree_bytes(entry.path), entry.path)
            )
    room = limit = capacity(directory, gigabytes)
    for ended, days, size, path in sorted(finished, reverse=True):
        if days > 0 and now > ended + days * _DAY:
            yield _attempt(f"delete {path.name}, which has expired", partial(_delete, Entry(path)))
        elif size > limit or (room := room - size) < 0:  # One outsized entry does not push all others out.
            yield _attempt(f"delete {path.name}, as the quarantine is full", partial(_delete, Entry(path)))


def _delete(entry: Entry) -> None:
    """A guest may leave directories that are unreadable, or deeper than any path can be."""
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf", "--one-file-system"]):
        result = subprocess.run(
            [*command, str(entry.path)], env={"PATH": SEARCH_PATH}, capture_output=True, check=False
        )
    if result.returncode:
        raise VacuumError(ascii(result.stderr[:200]))


def _attempt(text: str, action: Callable[[], None]) -> Deed:
    try:
        action()
    except (VacuumError, OSError) as error:
        return Deed(text, str(error))
    return Deed(text)
