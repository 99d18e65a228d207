"""The node's cache of files by checksum.

Each account has a private directory. Files arrive by rename and are checked whenever they are used, so
jobs need no trust in each other, and any file may be deleted at any time.
"""

import contextlib
import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from transfer_plugins import drafts
from transfer_plugins.engine import Run
from transfer_plugins.failures import TransferError

_FORMAT = 1
_KEPT_FREE = 0.05
_ABANDONED_SECONDS = 86400


class Cache:
    """A cache that is full, missing or broken only makes things slower."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._limit = run.settings.number("CACHE_MB", 10_000, least=0) * 10**6
        self.directory = _own_directory(run) if self._limit else None
        self._added, self._has_trimmed = 0, False

    def path(self, sha1: str) -> Path | None:
        return self.directory and self.directory / sha1

    def copy_out(self, sha1: str, size: int, destination: Path) -> bool:
        if not (path := self.path(sha1)) or not path.is_file():
            return False
        try:
            drafts.write(destination, self._run.watched(drafts.read(path)), size=size, sha1=sha1)
            os.utime(path)
        except TransferError, OSError:
            return False  # The download reports a fault that is not the cache's, and mends one that is.
        return True

    def add(self, sha1: str, source: Path) -> bool:
        """Return whether the cache took the file."""
        size = source.stat().st_size
        if not (path := self.path(sha1)) or size > self._limit:
            return False
        try:
            disk = shutil.disk_usage(path.parent)
            if disk.free - size < disk.total * _KEPT_FREE:
                return False
            with drafts.drafted(path) as draft:
                shutil.copyfile(source, draft)
        except OSError:
            return False
        self._added += size
        # A process may be killed before it ends, so each also trims once at the start.
        if not self._has_trimmed or self._added > self._limit / 10:
            self.trim()
        return True

    @contextlib.contextmanager
    def claim(self, sha1: str, size: int) -> Iterator[None]:
        """Wait while another job fetches the same large file, so that it is fetched once."""
        if not self.directory or not 2**20 <= size <= self._limit:
            yield
            return
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                lock = stack.enter_context((self.directory / f".lock-{sha1[:3]}").open("w"))
                # The other job may be suspended, so its time is limited: a stall, and then 10 MB/s.
                patience = time.monotonic() + self._run.stall_seconds + size / 10**7
                while not _try_lock(lock.fileno()) and time.monotonic() < patience:
                    self._run.sleep(0.1)
            yield

    def trim(self) -> None:
        """If files were added, delete the least recently used until the rest fit."""
        if not self.directory or not self._added:
            return
        self._added, self._has_trimmed = 0, True
        files = []
        with contextlib.suppress(OSError):
            for file in os.scandir(self.directory):
                with contextlib.suppress(FileNotFoundError):
                    status = file.stat()
                    if not file.name.startswith("."):
                        files.append((status.st_mtime, status.st_size, file.path))
                    elif status.st_mtime < time.time() - _ABANDONED_SECONDS:
                        Path(file).unlink()
            total = 0
            for _, size, name in sorted(files, reverse=True):
                total += size
                if total > self._limit:
                    Path(name).unlink(missing_ok=True)


def _own_directory(run: Run) -> Path | None:
    environment = run.settings.environment
    shared = run.settings.text("CACHE")
    if not shared and "_CONDOR_JOB_AD" not in environment:  # In a job, HOME may be the starter's.
        home = environment.get("HOME")
        personal = environment.get("XDG_CACHE_HOME") or (home and f"{home}/.cache")
        shared = f"{personal}/parrot_plugin" if personal else ""
    if not shared:
        return None
    directory = Path(shared, f"v{_FORMAT}-{os.geteuid()}").absolute()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = directory.lstat()
    except OSError:
        return None
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return directory if is_private else None


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
