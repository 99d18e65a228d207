"""Make trees appear for this process: through FUSE if that is allowed, or else fetched beforehand."""

import contextlib
import os
import select
import tempfile
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from transfer_plugins import drafts, listing
from transfer_plugins.failures import Cause, TransferError, explain
from transfer_plugins.listing import Entry
from transfer_plugins.parrot.grow import Grow, Tree
from transfer_plugins.trees import namespace
from transfer_plugins.urls import split_server, without_secrets


def show(mounts: Sequence[tuple[Path, str]], *, prefetch: bool) -> None:
    """Whatever this makes lasts until this process ends, whichever program it has become by then."""
    try:
        namespace.enter()
        can_mount = True
    except OSError:
        can_mount = False
    for path, url in sorted(mounts):
        try:
            _show(path, url, can_mount=can_mount, prefetch=prefetch)
        except (TransferError, OSError) as error:
            raise explain(error).about(f"cannot show {without_secrets(url)} at {path}") from None


def _show(path: Path, url: str, *, can_mount: bool, prefetch: bool) -> None:
    server, remote = split_server(url.removeprefix("parrot://grow/"))
    with contextlib.closing(Grow.of(os.environ)) as grow:
        tree, top = grow.find(server, remote)
        if top.children is None:
            raise TransferError(Cause.PARAMETER, "that is a file, not a directory")
        if top is not tree.root:  # Better now than when the program comes to a link that leads out.
            for entry in listing.walk(top):
                if entry.target is not None:
                    listing.link_within(top, entry, tree.root)
        if not can_mount:
            try:
                path.mkdir(parents=True)
            except OSError as error:
                message = (
                    f"this node allows no user namespaces, and the path cannot be made: {error.strerror}"
                )
                raise TransferError(Cause.REFUSED, message) from None
            _in_background(lambda ready: ready(), path)
            grow.download(server, remote, path)
            return
        if not path.exists():
            try:
                path.mkdir(parents=True)  # It stays, as another job may have mounted its own tree there.
            except OSError:
                namespace.add_directory(path)
        scratch = Path(tempfile.mkdtemp(prefix=".parrot-", dir=os.environ.get("_CONDOR_SCRATCH_DIR")))
        if not prefetch and _mount_fuse(tree, top, path, scratch):
            return
        _in_background(lambda ready: ready(), scratch)
        grow.download(server, remote, scratch / "tree")
        namespace.bind_read_only(scratch / "tree", path)


def _mount_fuse(tree: Tree, top: Entry, path: Path, scratch: Path) -> bool:
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        return False

    def serve(ready: Callable[[], None]) -> None:
        from transfer_plugins.trees.filesystem import TreeFileSystem  # This fails without libfuse.

        # Connections of its own, and no deadline: it serves for as long as the program runs.
        grow = Grow.of(os.environ | {"PARROT_DEADLINE_SECONDS": "1e9"})
        TreeFileSystem(grow, tree, top, scratch, ready).serve(path)

    return _in_background(serve, scratch)


def _in_background(serve: Callable[[Callable[[], None]], object], rubbish: Path) -> bool:
    """Run `serve` in a daemon, which deletes the rubbish and exits when this process ends.

    Return whether `serve` got as far as calling its argument. If not, the daemon has gone already.
    """
    program = os.pidfd_open(os.getpid())
    listen, tell = os.pipe()
    if child := os.fork():
        os.close(program)
        os.close(tell)
        os.waitpid(child, 0)
        with os.fdopen(listen, "rb", buffering=0) as pipe:
            return bool(pipe.read(1))

    def tidy_up() -> None:
        try:
            select.select([program], [], [])
            drafts.remove(rubbish)
        finally:
            os._exit(0)

    def ready() -> None:
        janitor.start()
        os.write(tell, b"+")

    try:
        os.setsid()
        if os.fork() == 0:  # The program must not find a child that it did not start.
            os.chdir("/")
            for stream in (0, 1):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            janitor = threading.Thread(target=tidy_up)
            serve(ready)
            janitor.join()
    finally:
        os._exit(0)
