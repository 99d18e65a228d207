"""A tree as a read-only FUSE file system that fetches each file when it is first read."""

import errno
import os
import stat
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import mfusepy

from transfer_plugins import drafts, listing
from transfer_plugins.failures import TransferError, explain
from transfer_plugins.listing import Entry
from transfer_plugins.parrot.grow import Grow, Tree

_FOR_EVER = 10**9


class TreeFileSystem:
    """The tree never changes, so the kernel keeps all that it learns and asks about each thing once.

    `scratch` takes the files that the node's cache will not.
    """

    use_ns = True

    def __init__(
        self, grow: Grow, tree: Tree, top: Entry, scratch: Path, on_ready: Callable[[], object]
    ) -> None:
        self._grow, self._tree, self._top, self._scratch, self._on_ready = grow, tree, top, scratch, on_ready
        self._owner = {"st_uid": os.geteuid(), "st_gid": os.getegid()}
        self._checked: dict[str, Path] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def serve(self, path: Path) -> None:
        timeouts = dict.fromkeys(("entry_timeout", "attr_timeout", "negative_timeout"), _FOR_EVER)
        options = {"foreground": True, "ro": True, "default_permissions": True, "fsname": "parrot"}
        mfusepy.FUSE(self, str(path), kernel_cache=True, **options, **timeouts)

    def init(self, _: str) -> None:
        self._on_ready()

    def getattr(self, path: str, _: object = None) -> dict[str, int]:
        entry = self._entry(path)
        size = entry.size if entry.target is None else len(os.fsencode(self.readlink(path)))
        return {
            "st_mode": stat.S_IFMT(entry.mode) | entry.permissions,
            "st_nlink": 1,  # For a directory this means "not counted", which `find` understands.
            "st_size": size,
            "st_blocks": -(-size // 512),
            **dict.fromkeys(("st_atime", "st_mtime", "st_ctime"), (entry.mtime or 0) * 10**9),
            **self._owner,
        }

    def readdir(self, path: str, _: object) -> list[str | tuple[str, dict[str, int], int]]:
        children = self._entry(path).children or {}
        return [".", "..", *((name, {"st_mode": child.mode}, 0) for name, child in children.items())]

    def readlink(self, path: str) -> str:
        return listing.link_within(self._top, self._entry(path), self._tree.root)

    def open(self, *_: object) -> int:
        """This answer tells the kernel to open and close files by itself from now on."""
        raise OSError(errno.ENOSYS, "not needed")

    def read(self, path: str, size: int, offset: int, _: object) -> bytes:
        entry = self._entry(path)
        try:
            with self._locks[entry.sha1 or path]:
                descriptor = self._open(entry)
        except (TransferError, OSError) as error:
            print(
                f"parrot_exec: cannot fetch {self._tree.url(entry.path)}: {explain(error)}", file=sys.stderr
            )
            raise OSError(errno.EIO, "not fetched") from None
        try:
            return os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)

    def _entry(self, path: str) -> Entry:
        if not (entry := self._top.find(path)):
            raise OSError(errno.ENOENT, "not in the index")
        return entry

    def _open(self, entry: Entry) -> int:
        """A descriptor for contents that have been checked. Another job may evict them at any moment."""
        key = entry.sha1 or entry.path
        cached = self._grow.cache.path(entry.sha1) if entry.sha1 else None
        try:
            if key not in self._checked and cached and drafts.checksum(cached, "sha1") == entry.sha1:
                os.utime(cached)
                self._checked[key] = cached
            return os.open(self._checked[key], os.O_RDONLY)
        except KeyError, FileNotFoundError:
            pass
        private = self._scratch / drafts.draft_name()
        try:
            is_cached = self._grow.fetch(self._tree, entry, private)
        except TransferError, OSError:
            private.unlink(missing_ok=True)
            raise
        descriptor = os.open(private, os.O_RDONLY)
        # A file that was evicted once is kept here, or it might be fetched again for every block.
        if cached and is_cached and key not in self._checked:
            private.unlink()
            private = cached
        self._checked[key] = private
        return descriptor
