"""The GROW-FS index, `.growfsdir`, as `make_growfs` writes it.

A line is `TYPE NAME<tab>MODE SIZE MTIME CHECKSUM [TARGET]`, where TYPE is D, F or L. `E` ends a directory.
"""

import io
import os
import re
import stat
from collections.abc import Iterator

from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.listing import MOST_ENTRIES, Entry, child_path

INDEX, CHECKSUM = ".growfsdir", ".growfschecksum"
LARGEST = 500 * 10**6

_EPOCH = 1199163600
_KINDS = {"D": stat.S_IFDIR, "F": stat.S_IFREG, "L": stat.S_IFLNK}
# sha1sum starts its line with a backslash if the name has one, and make_growfs keeps that.
_LINE = re.compile(r"([DFL]) ([^\t]*)\t(\d{1,6}) (\d{1,18}) (-?\d{1,11}) \\?(0|[0-9a-f]{40}|)(?: ([^\0]+))?")


def parse(index: bytes) -> Entry:
    root = None
    open_directories: list[Entry] = []
    for number, raw in enumerate(io.BytesIO(index), 1):
        line = os.fsdecode(raw.removesuffix(b"\n"))
        if line == "E" and open_directories:
            open_directories.pop()
            continue
        found = _LINE.fullmatch(line)
        in_place = open_directories or (root is None and line.startswith("D"))
        if not found or not in_place or (found[1] == "L") != bool(found[7]):
            raise TransferError(Cause.REFUSED, f"line {number} of {INDEX} is malformed: {line[:80]!r}")
        if number > MOST_ENTRIES:
            raise TransferError(Cause.REFUSED, f"{INDEX} has more than {MOST_ENTRIES:,} lines")
        kind, name, mode, size, mtime, sha1, target = found.groups()
        entry = Entry(
            child_path(open_directories[-1], name) if open_directories else "/",
            _KINDS[kind] | stat.S_IMODE(int(mode)),
            int(size),
            int(mtime) + _EPOCH,
            sha1 if len(sha1) == 40 else None,
            target,
            {} if kind == "D" else None,
        )
        if open_directories and (siblings := open_directories[-1].children) is not None:
            siblings[name] = entry
        root = root or entry
        if kind == "D":
            open_directories.append(entry)
    if root is None or open_directories:
        raise TransferError(Cause.REFUSED, f"{INDEX} is incomplete")
    return root


def unparse(root: Entry) -> bytes:
    return os.fsencode("".join(_lines("root", root)))


def _lines(name: str, entry: Entry) -> Iterator[str]:
    facts = f"{name}\t{entry.mode} {entry.size} {(entry.mtime or 0) - _EPOCH} {entry.sha1 or 0}"
    if entry.children is None:
        yield f"F {facts}\n" if entry.target is None else f"L {facts} {entry.target}\n"
        return
    yield f"D {facts}\n"
    for child in entry.children.items():
        yield from _lines(*child)
    yield "E\n"
