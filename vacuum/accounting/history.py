"""Read HTCondor's history files from where the last run stopped, whatever they are called by now."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

MAX_AD_BYTES = 8 * 2**20
TOO_LARGE = f"it is larger than the limit of {MAX_AD_BYTES:,} bytes"
_CHUNK_BYTES = 2**18
_SEAL_BYTES = 16384
_BANNER = re.compile(rb"\n\*\*\* (?:Offset = (\d{1,18}))?.*\n")


class Cursor(Struct, frozen=True):
    """Names change and inodes are reused, so a file is known by the text just before the offset."""

    name: str
    """Empty for the live file."""
    inode: int
    offset: int
    seal: bytes


class Piece(Struct, frozen=True, gc=False):
    text: bytes
    """Starts and ends with a line break."""
    start: int
    end: int | None
    """Where reading may carry on after this piece, if it may."""
    fault: str = ""


class HistoryFile:
    """One of the files, kept open, so that a rotation in the middle of a run changes nothing."""

    def __init__(self, path: Path, stream: BinaryIO, *, is_live: bool) -> None:
        self.path, self.is_live, self._stream = path, is_live, stream
        status = os.fstat(stream.fileno())
        self.inode, self.size, self.written = status.st_ino % 2**63, status.st_size, status.st_mtime
        self.cursor_name = "" if is_live else path.name

    def cursor_at(self, offset: int) -> Cursor:
        start = max(0, offset - _SEAL_BYTES)
        seal = hashlib.sha256(os.pread(self._stream.fileno(), offset - start, start)).digest()
        return Cursor(self.cursor_name, self.inode, offset, seal)

    def pieces(self, offset: int) -> Iterator[Piece]:
        """The ads from there on. The last of the live file is left alone until its banner is there."""
        self._stream.seek(offset)
        buffer, base = b"\n", offset - 1  # `base` is the offset of the buffer's first byte.
        oversized = None
        while chunk := self._stream.read(_CHUNK_BYTES):
            buffer += chunk
            start = 0
            # Stars are rare, and one byte is found many times faster than a pattern.
            star = buffer.find(b"*")
            while star >= 0:
                if not (banner := _BANNER.match(buffer, star - 1)):
                    star = buffer.find(b"*", buffer.find(b"\n", star) % (len(buffer) + 1))
                    continue
                end = banner.end()
                if oversized:
                    yield Piece(oversized.text, oversized.start, base + end, oversized.fault)
                    oversized = None
                else:
                    # The banner gives the offset of the line before its ad. That is the previous banner,
                    # unless the schedd was killed or its disk was full in the middle of an ad.
                    torn = int(banner[1] or 0) - base
                    if start + 1 < torn < star and buffer[torn - 1] == ord("\n"):
                        yield Piece(buffer[start:torn], base + start + 1, None, "it was cut short")
                        start = buffer.find(b"\n", torn)
                    yield Piece(buffer[start:star], base + start + 1, base + end)
                start = end - 1
                star = buffer.find(b"*", end)
            if len(buffer) - start > MAX_AD_BYTES:
                oversized = oversized or Piece(buffer[start:] + b"\n", base + start + 1, None, TOO_LARGE)
                start = len(buffer) - 1024  # Enough to keep the beginning of a banner.
            buffer, base = buffer[start:], base + start
        if not self.is_live and buffer.strip():
            rest = oversized or Piece(buffer + b"\n", base + 1, None, "it was cut short")
            yield Piece(rest.text, rest.start, base + len(buffer), rest.fault)


def history_files(live: Path) -> Iterator[HistoryFile | Path]:
    """The files, oldest first, each open until the next is taken. A path is a file that has just gone."""
    with contextlib.ExitStack() as stack:
        # Opened before the listing, so that a rotation in between is seen twice and not missed.
        current = _open(live, stack, is_live=True)
        for path in rotations(live):
            with contextlib.ExitStack() as inner:
                file = _open(path, inner, is_live=False)
                if not (file and current and file.inode == current.inode):
                    yield file or path
        if current:
            yield current


def rotations(live: Path) -> list[Path]:
    name = re.compile(re.escape(live.name) + r"\.\d{8}T\d{6}")
    return sorted(path for path in live.parent.iterdir() if name.fullmatch(path.name))


def take_cursor(file: HistoryFile, cursors: list[Cursor]) -> Cursor | None:
    """Remove the file's cursor from the list. It is found in a copy of the file too."""
    name = file.path.name
    for cursor in [c for c in cursors if c.inode == file.inode or c.name in (name, "")]:
        if cursor.offset <= file.size and file.cursor_at(cursor.offset).seal == cursor.seal:
            cursors.remove(cursor)
            return cursor
    return None


def _open(path: Path, stack: contextlib.ExitStack, *, is_live: bool) -> HistoryFile | None:
    try:
        return HistoryFile(path, stack.enter_context(path.open("rb", buffering=0)), is_live=is_live)
    except FileNotFoundError:
        return None
