"""Bounded reads and all-or-nothing writes."""

import os
from pathlib import Path

from vacuum.errors import VacuumError


def read_bounded(path: Path, limit: int) -> bytes:
    """Return the file's contents, or raise a VacuumError that names the file and the cause."""
    try:
        with path.open("rb") as stream:
            content = stream.read(limit + 1)
    except OSError as error:
        raise VacuumError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > limit:
        raise VacuumError(f"{path} is larger than the limit of {limit:,} bytes")
    return content


def write_atomically(path: Path, content: bytes, *, mode: int = 0o600, durable: bool = False) -> None:
    """Replace the file in one step. With `durable`, the new contents also survive a power cut."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            os.fchmod(stream.fileno(), mode)
            stream.write(content)
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def user_cache() -> Path:
    """The cache of commands that people run by hand."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "htcondor-vacuum")
