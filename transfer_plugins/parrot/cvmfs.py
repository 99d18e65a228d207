"""Copies from a CernVM-FS repository that the node has mounted."""

import os
import stat
from pathlib import Path

from transfer_plugins import drafts, listing
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.listing import Entry

_MOUNTS = Path("/cvmfs")


def download(repository: str, path: str, destination: Path, run: Run) -> int:
    if repository.startswith(".") or not (_MOUNTS / repository).is_dir():
        raise TransferError(Cause.NOT_MOUNTED, f"{_MOUNTS / repository} is not mounted on this node")
    source = Path(f"{_MOUNTS / repository}{path}").resolve(strict=True)
    if not source.is_relative_to(_MOUNTS.resolve()):
        raise TransferError(Cause.FORBIDDEN, f"it is a link that leads out of {_MOUNTS}")

    def fetch(entry: Entry, local: Path) -> None:
        run.retry(repository, lambda _: drafts.write(local, run.watched(drafts.read(Path(entry.path)))))

    return listing.copy(_scan(source), destination, fetch, run, _link_target)


def _scan(path: Path) -> Entry:
    status = path.lstat()
    return Entry(
        str(path),
        status.st_mode,
        status.st_size,
        int(status.st_mtime),
        target=os.fspath(path.readlink()) if stat.S_ISLNK(status.st_mode) else None,
        children={child.name: _scan(child) for child in path.iterdir()}
        if stat.S_ISDIR(status.st_mode)
        else None,
    )


def _link_target(top: Entry, link: Entry) -> str:
    """A link that leaves the copy leads where it would on the mount."""
    try:
        return listing.link_within(top, link)
    except TransferError:
        return listing.whole_target(link)
