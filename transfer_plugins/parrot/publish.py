"""Write a directory's GROW-FS index, as `make_growfs` does."""

import hashlib
import os
import stat
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate, batched, chain
from pathlib import Path

from transfer_plugins import drafts, listing
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.listing import Entry
from transfer_plugins.parrot import index

_LARGE_BYTES = 2**16


def publish(directory: Path, progress: Callable[[int, int], object] = lambda done, total: None) -> Entry:
    """Index the directory and return its root. `progress` is told of the files read and their number.

    Every file is read each time: a file can change and keep its size and time, and would then be corrupt.
    """
    top = directory.resolve(strict=True)
    root = _scan(top, "/", {top, directory.absolute()}, ())
    files = [
        (entry.children, name)
        for entry in listing.walk(root)
        if entry.children
        for name, child in entry.children.items()
        if stat.S_ISREG(child.mode)
    ]

    def add_checksums(places: tuple[tuple[dict[str, Entry], str], ...]) -> int:
        for siblings, name in places:
            sha1 = drafts.checksum(f"{top}{siblings[name].path}", "sha1")
            siblings[name] = replace(siblings[name], sha1=sha1)
        return len(places)

    # Threads gain on large files, and with small ones would only wait for each other.
    small = [place for place in files if place[0][place[1]].size < _LARGE_BYTES]
    large = [(place,) for place in files if place[0][place[1]].size >= _LARGE_BYTES]
    with ThreadPoolExecutor(4) as pool:
        counts = chain(
            map(add_checksums, batched(small, 100, strict=False)),
            pool.map(add_checksums, large, buffersize=64),
        )
        for done in accumulate(counts):
            progress(done, len(files))
    text = index.unparse(root)
    checksum = f"{hashlib.sha1(text, usedforsecurity=False).hexdigest()}  -\n".encode()
    with drafts.drafted(top / index.CHECKSUM) as second, drafts.drafted(top / index.INDEX) as first:
        for draft, content in ((first, text), (second, checksum)):
            draft.write_bytes(content)
            draft.chmod(0o644)
    return root


def _scan(file: Path, path: str, tops: set[Path], above: tuple[tuple[int, int], ...]) -> Entry:
    status = file.lstat()
    if stat.S_ISLNK(status.st_mode):
        if (target := _target_inside(file, path, tops)) is not None:
            return Entry(
                path, status.st_mode, status.st_size, int(status.st_mtime), target=_plain(target, file)
            )
        if not file.exists():
            raise TransferError(Cause.MISSING, f"{file} is a broken link that leads out of the tree")
        status = file.stat()  # Clients cannot follow it, so they get what it leads to.
    entry = Entry(path, status.st_mode, status.st_size, int(status.st_mtime))
    if stat.S_ISREG(status.st_mode):
        return entry
    if not stat.S_ISDIR(status.st_mode):
        raise TransferError(Cause.PARAMETER, f"{file} is not a file, a directory or a link")
    if (identity := (status.st_dev, status.st_ino)) in above:
        raise TransferError(Cause.PARAMETER, f"{file} leads back to a directory that contains it")
    children = {}
    for name in sorted(os.listdir(file)):  # noqa: PTH208
        if not name.startswith(".growfs"):
            child = file / name
            children[name] = _scan(
                child, listing.child_path(entry, _plain(name, child)), tops, (*above, identity)
            )
    return replace(entry, children=children)


def _target_inside(link: Path, path: str, tops: set[Path]) -> str | None:
    """The target as the index gives it, where an absolute one starts at the tree's root."""
    target = link.readlink()
    if ".." in target.parts:  # It may come after another link, or lead out of a directory that was followed.
        real = Path(os.path.realpath(link))
        literal = os.path.normpath(Path(path[1:]).parent / target)
        if not literal.startswith(("/", "..")) and os.path.realpath(next(iter(tops)) / literal) == str(real):
            return str(target)
        target = real
    elif not target.is_absolute():
        return str(target)
    return next((str("/" / target.relative_to(top)) for top in tops if target.is_relative_to(top)), None)


def _plain(text: str, file: Path) -> str:
    if "\t" in text or "\n" in text:
        raise TransferError(Cause.PARAMETER, f"{str(file)!r}: an index cannot hold a tab or a line break")
    return text
