"""Disk space on a node."""

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path


def capacity(directory: Path, gigabytes: float | None) -> int:
    """The most bytes that a cache or a quarantine may hold. By default, a fifth of its file system."""
    if gigabytes:
        return int(gigabytes * 10**9)
    system = os.statvfs(directory)
    return system.f_blocks * system.f_frsize // 5


def free_bytes(directory: Path) -> int:
    system = os.statvfs(directory)
    return system.f_bavail * system.f_frsize


def walk(directory: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Everything in a tree that a guest wrote, and may be changing. No link is followed."""
    pending = [str(directory)]
    while pending:
        with contextlib.suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                with contextlib.suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(status.st_mode):
                        pending.append(entry.path)
                    yield entry.path, status


def bytes_on_disk(status: os.stat_result) -> int:
    """Disks are sparse, and even an empty file takes something."""
    return max(status.st_blocks * 512, 4096)
