"""A remote directory's contents, which are not trusted, and a faithful local copy of them."""

import itertools
import os
import posixpath
import stat
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from transfer_plugins.drafts import drafted
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError, explain

MOST_ENTRIES = 5_000_000
MOST_LINKS = 40
_DEEPEST = 200


@dataclass(frozen=True, slots=True)
class Entry:
    """`path` is the server's name for it. A directory has `children`, and a link a `target`."""

    path: str
    mode: int
    size: int = 0
    mtime: int | None = None
    sha1: str | None = None
    target: str | None = None
    children: dict[str, Entry] | None = None

    @property
    def permissions(self) -> int:
        """Never setuid or writable by others, and always such that the job can clean up."""
        return self.mode & 0o755 | (0o400 if self.children is None else 0o700)

    def find(self, path: str) -> Entry | None:
        """The entry at a path below this one. Links are not followed."""
        entry: Entry | None = self
        for name in filter(None, path.split("/")):
            entry = entry.children.get(name) if entry and entry.children else None
        return entry


def child_path(directory: Entry, name: str) -> str:
    """Refuses any name that could lead out of the directory, or stand for two things."""
    if name in ("", ".", "..") or "/" in name or "\0" in name or name in (directory.children or ()):
        raise TransferError(Cause.REFUSED, f"the listing has an unsafe or repeated name, {name[:200]!r}")
    if directory.path.count("/") >= _DEEPEST:
        raise TransferError(Cause.REFUSED, f"the listing is more than {_DEEPEST} directories deep")
    return f"{directory.path.rstrip('/')}/{name}"


def link_destination(top: Entry, link: Entry) -> str:
    """Where a link leads, taking the server's tree for the whole file system, as Parrot does.

    What `..` means depends on the links before it, so those are followed.
    """
    place, names, followed = "/", _target_names(link), 0
    while ".." in names:
        place = posixpath.normpath(posixpath.join(place, names.pop(0)))
        if not _is_within(place, top.path):
            if not _is_within(top.path, place):
                raise _leads_out(top, link)
        elif (passed := top.find(place.removeprefix(top.path))) and passed.target is not None:
            if (followed := followed + 1) > MOST_LINKS:
                return link.path  # It leads into a loop, and so does its copy.
            place, names = "/", _target_names(passed) + names
    return posixpath.normpath(posixpath.join(place, *names))


def link_within(top: Entry, link: Entry, root: Entry | None = None) -> str:
    """The link's target in a copy of `top`. It has `..` only at its start, so no chain of links escapes.

    `root` is the whole tree, where more of it is known than `top`.
    """
    if not _is_within(destination := link_destination(root or top, link), top.path):
        raise _leads_out(top, link)
    return posixpath.relpath(destination, posixpath.dirname(link.path))


def whole_target(link: Entry) -> str:
    return posixpath.join(posixpath.dirname(link.path), link.target or "")


def _target_names(link: Entry) -> list[str]:
    return whole_target(link).split("/")


def _is_within(path: str, directory: str) -> bool:
    return f"{path}/".startswith(f"{directory.rstrip('/')}/")


def _leads_out(top: Entry, link: Entry) -> TransferError:
    message = f"the link {link.path} leads out of {top.path}; name a directory further up"
    return TransferError(Cause.REFUSED, message)


def check_count(entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise TransferError(Cause.REFUSED, f"the directory has more than {MOST_ENTRIES:,} entries")


def lineage(directory: str) -> list[str]:
    """`/a/b` as `/a` and `/a/b`: what to make, in order, before an upload."""
    return list(itertools.accumulate(f"/{name}" for name in directory.split("/") if name))


def explore(top: Entry, children_of: Callable[[Entry], dict[str, Entry]]) -> None:
    """Fill in the children of every directory, for a server that lists one at a time."""
    entries = [top]
    for entry in entries:
        if entry.children is not None:
            entry.children.update(children_of(entry))
            entries += entry.children.values()
        check_count(len(entries))


def walk(top: Entry) -> list[Entry]:
    """Everything, with each directory before its contents."""
    entries = [top]
    for entry in entries:
        entries += (entry.children or {}).values()
    return entries


def copy(
    top: Entry,
    destination: Path,
    fetch: Callable[[Entry, Path], object],
    run: Run,
    link_target: Callable[[Entry, Entry], str] = link_within,
) -> int:
    """Make the file or directory appear at once, with its modes, times and links, and return its size."""
    entries = walk(top)
    files = [entry for entry in entries if stat.S_ISREG(entry.mode)]
    directories = [entry for entry in entries if entry.children is not None]
    links = [(entry, link_target(top, entry)) for entry in entries if entry.target is not None]
    with drafted(destination) as draft:

        def local(entry: Entry) -> Path:
            return draft / entry.path.removeprefix(top.path).lstrip("/")

        def finish(entry: Entry) -> None:
            local(entry).chmod(entry.permissions)
            if entry.mtime is not None:
                os.utime(local(entry), (entry.mtime, entry.mtime))

        def fetch_file(entry: Entry) -> None:
            try:
                fetch(entry, local(entry))
            except Exception as error:
                raise (explain(error) if entry is top else explain(error).about(entry.path)) from None
            finish(entry)

        for entry in directories:
            local(entry).mkdir()
        run.each(fetch_file, files)
        for entry, target in links:
            local(entry).symlink_to(target)
        for entry in directories:
            finish(entry)
    return sum(entry.size for entry in files)
