"""One machine's directory. Its files are there from the start, so nothing that dies has to move them."""

import contextlib
import fcntl
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import msgspec

from vacuum.files import write_atomically
from vacuum.machine.usage import Usage
from vacuum.outcome import Outcome, parse_message
from vacuum.space import bytes_on_disk, walk

_HANDOVER_SECONDS = 600
_NOT_A_FILE = Outcome(600, "Malformed shutdown message: not a readable file")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    uuid: str
    job_id: str
    machinetype: str
    machine_model: str
    template_hash: str
    image: str
    image_digest: str | None = None
    job_directory: str
    created: float
    started: float | None = None
    ended: float | None = None
    """Set once nothing of the guest is left."""
    outcome: Outcome | None = None
    usage: Usage = Usage()
    size_bytes: int = 0
    keep_days: float
    quarantine_gb: float | None = None


class Entry:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._record = path / "record.json"

    @property
    def console(self) -> Path:
        return self.path / "console.log"

    @property
    def joboutputs(self) -> Path:
        return self.path / "joboutputs"

    @property
    def disks(self) -> Path:
        return self.path / "disks"

    @property
    def base(self) -> Path:
        """A hard link to the cached image under a VM's root disk, which the cache may evict."""
        return self.path / "base.img"

    def record(self) -> Record | None:
        try:
            return msgspec.json.decode(self._record.read_bytes(), type=Record)
        except FileNotFoundError, NotADirectoryError, msgspec.DecodeError:
            return None

    def save(self, record: Record) -> None:
        write_atomically(self._record, msgspec.json.encode(record))

    def update(self, **fields: object) -> None:
        """A full disk must not end a machine, or hide its outcome."""
        if record := self.record():
            with contextlib.suppress(OSError):
                self.save(msgspec.structs.replace(record, **fields))

    def own_bytes(self) -> int:
        """Without the base image, which many entries share."""
        return sum(bytes_on_disk(status) for path, status in walk(self.path) if path != str(self.base))

    def guest_message(self) -> Outcome | None:
        """The guest owns this file: it may be huge, a pipe, or a link to a file of the host's."""
        try:
            with opened(self.joboutputs / "shutdown_message", os.O_NOFOLLOW | os.O_NONBLOCK) as descriptor:
                is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
                return parse_message(os.read(descriptor, 4096)) if is_file else _NOT_A_FILE
        except FileNotFoundError, PermissionError:  # A container's root may own it until the end.
            return None
        except OSError:
            return _NOT_A_FILE

    def occupy(self) -> None:
        """Mark the machine as alive until this process ends, however it ends."""
        fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_SH)

    def is_alive(self) -> bool:
        try:
            with opened(self.path) as descriptor:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_fresh = time.time() - os.fstat(descriptor).st_mtime < _HANDOVER_SECONDS
        except BlockingIOError, PermissionError:  # Another account's `vacuum run` is not ours to judge.
            return True
        except FileNotFoundError:
            return False
        # Nobody occupies the entry between the prepare hook and the supervisor.
        if (record := self.record()) is None:
            return is_fresh
        is_waiting = not (record.started or record.ended)
        return is_waiting and (is_fresh or os.path.lexists(record.job_directory))


def entries(directory: Path) -> list[Entry]:
    """Anything else, such as `lost+found`, is left alone."""
    return [Entry(path) for path in directory.glob("????????-????-????-????-????????????/")]


@contextlib.contextmanager
def opened(path: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
