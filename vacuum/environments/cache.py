"""Directories that are built once, however many processes want them, and removed when long unused."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

UNUSED_SECONDS = 30 * 86400


def entry_for(cache: Path, key: object) -> Path:
    return cache.absolute() / hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:20]


def is_built(entry: Path) -> bool:
    return entry.with_suffix(".done").exists() and entry.is_dir()


def obtain(entry: Path, build: Callable[[Path], object]) -> Path:
    """The entry stays until this process, and any program that it becomes, has ended.

    It is built in place, because conda packages have their prefix written into them.
    """
    entry.parent.mkdir(parents=True, exist_ok=True)
    in_use = os.open(entry.with_suffix(".used"), os.O_RDWR | os.O_CREAT, 0o644)
    fcntl.flock(in_use, fcntl.LOCK_SH)
    os.set_inheritable(in_use, True)
    os.utime(in_use)
    if not is_built(entry):
        with entry.with_suffix(".building").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not is_built(entry):
                _expire(entry.parent)
                entry.with_suffix(".done").unlink(missing_ok=True)
                _remove(entry)  # What a killed process left.
                try:
                    build(entry)
                except BaseException:
                    _remove(entry)
                    raise
                entry.with_suffix(".done").touch()
    return entry


def _expire(cache: Path) -> None:
    """The empty lock files stay, since another process may be about to lock them."""
    for used in cache.glob("*.used"):
        with contextlib.suppress(BlockingIOError), used.open("r+") as lock:
            if time.time() - used.stat().st_mtime > UNUSED_SECONDS:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                used.with_suffix(".done").unlink(missing_ok=True)
                _remove(used.with_suffix(""))


def _remove(entry: Path) -> None:
    for parent, directories, _ in entry.walk():  # Images have read-only directories.
        for name in directories:
            (parent / name).chmod(0o700)
    shutil.rmtree(entry, ignore_errors=True)
