"""GROW-FS: a directory tree on any static web server, described by an index at its root."""

import functools
import hashlib
import re
import stat
import threading
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Self

from transfer_plugins import listing
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.listing import Entry
from transfer_plugins.parrot import index
from transfer_plugins.parrot.cache import Cache
from transfer_plugins.settings import Settings
from transfer_plugins.urls import encoded
from transfer_plugins.web import Web

# Whatever has a checksum may come from a proxy however old it is there. If it proves wrong, it is reloaded.
_ANY_AGE = {"Cache-Control": "max-stale"}
_CURRENT = {"Cache-Control": "max-age=0"}
_RELOAD = {"Cache-Control": "no-cache", "Pragma": "no-cache"}


@dataclass(frozen=True, slots=True)
class Tree:
    """`base` is the path of the tree's root on the server, with no final slash."""

    server: str
    base: str
    root: Entry

    def url(self, path: str) -> str:
        return _url(self.server, self.base + path)

    def resolve(self, path: str) -> Entry:
        """The file or directory at a path in the tree, following links."""
        names, entry, links = path.split("/"), self.root, 0
        while names and links <= listing.MOST_LINKS:
            if not (child := entry.find(names.pop(0))):
                raise TransferError(Cause.MISSING, f"no such file in {self.url('/' + index.INDEX)}")
            entry = child
            if child.target is not None:
                names[:0] = listing.link_destination(self.root, child).split("/")
                entry, links = self.root, links + 1
        if names:
            raise TransferError(Cause.MISSING, "its links form a loop")
        return entry


class Grow:
    def __init__(self, run: Run, web: Web) -> None:
        self._run, self._web = run, web
        self.cache = Cache(run)
        self._trees: dict[tuple[str, str], Tree | TransferError | None] = {}
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    @classmethod
    def of(cls, environment: Mapping[str, str]) -> Self:
        """For use outside the plugin."""
        run = Run(Settings("parrot", environment))
        return cls(run, Web(run))

    def close(self) -> None:
        self.cache.trim()

    def download(self, server: str, path: str, destination: Path) -> int:
        tree, top = self.find(server, path)
        link_target = functools.partial(listing.link_within, root=tree.root)
        return listing.copy(top, destination, functools.partial(self.fetch, tree), self._run, link_target)

    def find(self, server: str, path: str) -> tuple[Tree, Entry]:
        """The tree of the nearest index at or above the path, and the path's entry in it."""
        bases = [str(base).rstrip("/") for base in (PurePosixPath(path), *PurePosixPath(path).parents)]
        with self._locks[server]:
            known = (each for base in bases if isinstance(each := self._trees.get((server, base)), Tree))
            entries = (tree.root.find(path.removeprefix(tree.base)) for tree in known)
            if any(entry and stat.S_ISREG(entry.mode) for entry in entries):
                del bases[0]  # A file has no index, which saves a request for each of many files.
            for base in bases:
                if (server, base) not in self._trees:
                    try:
                        self._trees[server, base] = self._run.retry(
                            server, functools.partial(self._load, server, base)
                        )
                    except TransferError as error:
                        self._trees[server, base] = error
                match self._trees[server, base]:
                    case Tree() as tree:
                        return tree, tree.resolve(path.removeprefix(base))
                    case TransferError() as failure:
                        raise failure
        raise TransferError(Cause.MISSING, f"found no {index.CHECKSUM} there or above; see vacuum publish")

    def fetch(self, tree: Tree, entry: Entry, destination: Path) -> bool:
        """Return whether the node's cache has the file too."""

        def attempt(failures: list[TransferError]) -> None:
            headers = _RELOAD if failures else _ANY_AGE if entry.sha1 else _CURRENT
            self._web.download(tree.url(entry.path), destination, headers, entry.size, entry.sha1)

        if not entry.sha1:
            self._run.retry(tree.server, attempt)
            return False
        if not self.cache.copy_out(entry.sha1, entry.size, destination):
            with self.cache.claim(entry.sha1, entry.size):
                if not self.cache.copy_out(entry.sha1, entry.size, destination):
                    self._run.retry(tree.server, attempt)
                    return self.cache.add(entry.sha1, destination)
        return True

    def _load(self, server: str, base: str, failures: list[TransferError]) -> Tree | None:
        directory = _url(server, base)
        try:
            line = self._web.read(f"{directory}/{index.CHECKSUM}", _RELOAD if failures else _CURRENT, 2**20)
        except TransferError as error:
            if error.cause in (Cause.MISSING, Cause.FORBIDDEN) and not error.server:
                return None
            raise
        if not (checksum := re.match(rb"[0-9a-f]{40}\b", line)):
            return None  # Some servers answer every path with a page.
        for headers in (_ANY_AGE, _RELOAD):
            text = self._web.read(f"{directory}/{index.INDEX}", headers, index.LARGEST)
            if hashlib.sha1(text, usedforsecurity=False).hexdigest() == checksum[0].decode():
                return Tree(server, base, index.parse(text))
        raise TransferError(Cause.CORRUPT, f"corrupt: {index.INDEX} does not match {index.CHECKSUM}")


def _url(server: str, path: str) -> str:
    return f"{'https' if server.endswith(':443') else 'http'}://{server}{encoded(path)}"
