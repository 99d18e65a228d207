"""Local writes that leave nothing partial under a final name."""

import contextlib
import hashlib
import io
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from transfer_plugins.engine import CHUNK
from transfer_plugins.failures import Cause, TransferError


def draft_name() -> str:
    return f".transfer-{os.urandom(8).hex()}.part"


def beside(destination: Path) -> Path:
    """Where drafts go. The parent of a directory that exists may be read-only, or on another disk."""
    return destination if _is_directory(destination) else destination.parent


@contextlib.contextmanager
def drafted(destination: Path) -> Iterator[Path]:
    """A name for a new file or directory, which becomes the destination if the block succeeds."""
    parent = beside(destination)
    parent.mkdir(parents=True, exist_ok=True)
    draft = parent / draft_name()
    try:
        yield draft
        put_in_place(draft, destination)
    finally:
        if os.path.lexists(draft):
            remove(draft)


def put_in_place(draft: Path, destination: Path) -> None:
    """Rename, or add to a directory that exists. A link that is in the way is replaced, never followed."""
    if _is_directory(draft):
        if _is_directory(destination):
            for child in list(draft.iterdir()):
                put_in_place(child, destination / child.name)
            return
        if destination.is_symlink():
            destination.unlink()
    draft.replace(destination)


def remove(path: Path) -> None:
    if _is_directory(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write(path: Path, chunks: Iterable[bytes], *, size: int | None = None, sha1: str | None = None) -> int:
    """Write a file and return its size. It is corrupt unless it has the size and checksum given."""
    digest, count = hashlib.sha1(usedforsecurity=False), 0
    with path.open("wb") as stream:
        for chunk in chunks:
            count += len(chunk)
            if size is not None and count > size:
                raise TransferError(Cause.CORRUPT, f"corrupt: it has more than the expected {size:,} bytes")
            stream.write(chunk)
            if sha1:
                digest.update(chunk)
    if size is not None and count != size:
        raise TransferError(Cause.CORRUPT, f"corrupt: it has {count:,} bytes, not {size:,}")
    if sha1 and digest.hexdigest() != sha1:
        raise TransferError(Cause.CORRUPT, "corrupt: its checksum differs from the one in the index")
    return count


def size_of(path: Path) -> int:
    """Of a file, or of all the files in a directory."""
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def checksum(path: Path | str, algorithm: str) -> str:
    """`hashlib.file_digest` would clear a large buffer for each small file."""
    digest = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in read(path):
        digest.update(chunk)
    return digest.hexdigest()


def read(path: Path | str) -> Iterator[bytes]:
    with io.FileIO(path) as stream:
        while chunk := stream.read(CHUNK):
            yield chunk


def _is_directory(path: Path) -> bool:
    return path.is_dir(follow_symlinks=False)
