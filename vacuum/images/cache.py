"""The cache's files. Images are named by their digests and never change, so that machines can share them.

For each source there is a lock, a record of what it last gave, and perhaps a partial download.
"""

import contextlib
import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.images.contents import Contents, examine
from vacuum.space import capacity, free_bytes

_ROOM_STEP = 2**26


class Record(msgspec.Struct, frozen=True):
    contents: Contents
    validators: dict[str, str]
    """What tells whether the source has changed."""
    checked: float = 0
    version: Literal[1] = 1


class Cache:
    def __init__(self, directory: Path, gigabytes: float | None) -> None:
        self.blobs, self.sources = directory / "sha256", directory / "sources"
        for path in (self.blobs, self.sources):
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.capacity = capacity(directory, gigabytes)

    @contextlib.contextmanager
    def source(self, name: str) -> Iterator[Source]:
        """Only one machine at a time has a source, so the others find its download done."""
        stem = self.sources / hashlib.sha256(name.encode()).hexdigest()
        with stem.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield Source(self, stem)

    def make_room(self, wanted: int) -> None:
        """Evict what is not in use, least recently used first. Images in use may overfill the cache."""
        files = []
        for path in (*self.blobs.iterdir(), *self.sources.glob("*.part")):
            with contextlib.suppress(FileNotFoundError):
                files.append((path.stat(), path))
        allowed, free = self.capacity - sum(status.st_size for status, _ in files), free_bytes(self.blobs)
        for status, path in sorted(files, key=lambda file: file[0].st_mtime):
            if min(allowed, free) >= wanted:
                return
            is_quarantined = status.st_nlink > 1  # Then evicting it frees nothing on the disk.
            if is_quarantined and allowed >= wanted:
                continue
            guard = path.with_suffix(".lock") if path.suffix else path
            with contextlib.suppress(FileNotFoundError, BlockingIOError), guard.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()
                allowed += status.st_size
                free += 0 if is_quarantined else status.st_size


class Source:
    """One URL's or file's place in the cache."""

    def __init__(self, cache: Cache, stem: Path) -> None:
        self._cache, self._record = cache, stem.with_suffix(".json")
        self._part, self._part_version = stem.with_suffix(".part"), stem.with_suffix(".version")

    def record(self) -> Record | None:
        try:
            return msgspec.json.decode(self._record.read_bytes(), type=Record)
        except FileNotFoundError, msgspec.DecodeError:
            return None

    def cached(self) -> Record | None:
        """The record, if its image is still here and whole."""
        if record := self.record():
            with contextlib.suppress(FileNotFoundError):
                if (self._cache.blobs / record.contents.sha256).stat().st_size == record.contents.size:
                    return record
        return None

    def save(self, record: Record) -> Record:
        write_atomically(self._record, msgspec.json.encode(record))
        return record

    def partial(self) -> tuple[int, str]:
        """How much of a download is here, and of which version of the source."""
        try:
            return self._part.stat().st_size, self._part_version.read_text()
        except FileNotFoundError:
            return 0, ""

    def begin(self, version: str) -> None:
        self.discard()
        write_atomically(self._part_version, version.encode())

    def discard(self) -> None:
        self._part.unlink(missing_ok=True)
        self._part_version.unlink(missing_ok=True)

    def append(self, chunks: Iterable[bytes], total: int | None) -> None:
        """What has arrived stays for a later attempt, unless the node has no room for it."""
        cache, room = self._cache, 0
        with self._part.open("ab", buffering=0) as part:
            for chunk in chunks:
                size = max(total or 0, part.tell() + len(chunk))
                try:
                    if size > cache.capacity:
                        raise NoRoomError(f"the image is larger than the cache, {cache.capacity:,} bytes")
                    if size > room:
                        room = total or min(size + _ROOM_STEP, cache.capacity)
                        cache.make_room(room - part.tell())
                    rest = memoryview(chunk)
                    while rest:
                        rest = rest[part.write(rest) :]
                except (OSError, NoRoomError) as error:
                    self.discard()
                    raise NoRoomError(
                        f"cannot store the image in {cache.blobs.parent}: {getattr(error, 'strerror', error)}"
                    ) from error
            os.fsync(part.fileno())

    def finish(self, validators: dict[str, str], now: float) -> Record:
        try:
            contents = examine(self._part)
            self._part.chmod(0o400)
            blob = self._cache.blobs / contents.sha256
            # Running machines hold the file that is there, so a sound one is not replaced.
            if not blob.exists() or blob.stat().st_size != contents.size:
                self._part.replace(blob)
        finally:
            self.discard()
        return self.save(Record(contents, validators, now))


class NoRoomError(VacuumError):
    pass
