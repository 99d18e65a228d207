"""SSM's outgoing queue."""

import contextlib
import hashlib
import os
import time
from pathlib import Path

lazy from dirq.QueueSimple import QueueSimple

from vacuum.accounting.ledger import Ledger
from vacuum.files import write_atomically

_STAGED = "vacuum-staged"


class Spool:
    """Remembers each message in the ledger for as long as it waits to be sent."""

    def __init__(self, directory: Path, ledger: Ledger) -> None:
        self._directory, self._ledger = directory.absolute(), ledger

    def add(self, message: str) -> None:
        """The message is on disk when this returns, so the ledger may then call its jobs published."""
        self._directory.mkdir(parents=True, exist_ok=True)
        for draft in self._directory.glob(f".{_STAGED}.*.tmp"):
            draft.unlink()
        # A sender under another account needs the same rights to the messages as to the queue.
        mode = self._directory.stat().st_mode & 0o777
        content, staged = message.encode("ascii"), self._directory / _STAGED
        write_atomically(staged, content, mode=mode & 0o666, durable=True)
        queue = QueueSimple(str(self._directory), umask=~mode & 0o777)
        try:
            path = self._directory / queue.add_path(str(staged))
        except FileNotFoundError:  # The sender purged the new subdirectory while it was empty.
            path = self._directory / queue.add_path(str(staged))
        for directory in (path.parent, self._directory):
            with contextlib.suppress(FileNotFoundError):  # The message has been sent already.
                _sync(directory)
        row = (str(path), int(time.time()), hashlib.sha256(content).digest())
        self._ledger.db.execute("INSERT OR REPLACE INTO spooled VALUES (?, ?, ?)", row)


def unsent(ledger: Ledger) -> list[int]:
    """When each message that still waits was written. The others are forgotten."""
    waiting = []
    for path, written in ledger.db.execute("SELECT path, time FROM spooled").fetchall():
        if Path(path).exists():
            waiting.append(written)
        else:
            ledger.db.execute("DELETE FROM spooled WHERE path = ?", (path,))
    ledger.commit()
    return waiting


def altered(ledger: Ledger) -> list[Path]:
    """The waiting messages that no longer are what was written."""
    found = []
    for path, digest in ledger.db.execute("SELECT path, digest FROM spooled"):
        with contextlib.suppress(FileNotFoundError), Path(path).open("rb") as stream:
            if hashlib.file_digest(stream, "sha256").digest() != digest:
                found.append(Path(path))
    return found


def _sync(directory: Path) -> None:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
