"""A private view of the file system for this process and its children, with no privileges."""

import ctypes
import os
import tempfile
from pathlib import Path

_READ_ONLY, _NOSUID, _NODEV, _NOEXEC, _REMOUNT, _BIND, _RECURSIVE = 1, 2, 4, 8, 32, 4096, 16384
_SLAVE = 1 << 19
_DETACH = 2
_LIBC = ctypes.CDLL(None, use_errno=True)


def enter() -> None:
    """The account stays the same. The right to mount lasts until the next `exec`."""
    user, group = os.geteuid(), os.getegid()
    try:
        os.unshare(os.CLONE_NEWNS)  # Root would only lose rights in a user namespace.
    except PermissionError:
        os.unshare(os.CLONE_NEWUSER | os.CLONE_NEWNS)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    _mount("none", Path("/"), _RECURSIVE | _SLAVE)  # The node's automounts still arrive, and none leave.


def bind_read_only(source: Path, target: Path) -> None:
    _mount(source, target, _BIND)
    _protect(target)


def add_directory(path: Path) -> None:
    """Make a directory appear where this account cannot create one.

    Its nearest parent that exists is replaced by a read-only one with the same contents and the new path.
    """
    parent = next(parent for parent in path.parents if parent.is_dir())
    here = Path.cwd()
    original = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
    # The root cannot be mounted over, so its replacement is built elsewhere and then swapped in.
    is_root = parent == parent.parent
    contents = {
        child: child.readlink() if child.is_symlink() else child.is_dir() for child in parent.iterdir()
    }
    with tempfile.TemporaryDirectory() as spare:
        stage = Path(spare) if is_root else parent
        _mount("tmpfs", stage, _NOSUID | _NODEV, "tmpfs", "mode=755")
        for child, kind in contents.items():
            _reproduce(Path(f"/proc/self/fd/{original}", child.name), stage / child.name, kind)
        (stage / path.relative_to(parent)).mkdir(parents=True)
        _protect(stage)
        if is_root:
            os.chdir(stage)
            _check(_LIBC.pivot_root(b".", b"."), stage)
            _check(_LIBC.umount2(b".", _DETACH), stage)
            _check(_LIBC.umount2(os.fsencode(stage), _DETACH), stage)  # It came along inside its parent.
    os.close(original)
    os.chdir(here)


def _reproduce(source: Path, copy: Path, kind: Path | bool) -> None:
    """`kind` is a link's target, or else whether it is a directory."""
    if isinstance(kind, Path):
        copy.symlink_to(kind)
        return
    copy.mkdir() if kind else copy.touch()
    _mount(source, copy, _BIND | _RECURSIVE)


def _protect(target: Path) -> None:
    # A user namespace may not drop the restrictions that a mount came with.
    inherited = os.statvfs(target).f_flag & (_NOSUID | _NODEV | _NOEXEC)
    _mount("none", target, _REMOUNT | _BIND | _READ_ONLY | inherited)


def _mount(source: str | Path, target: Path, flags: int, kind: str = "", options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    _check(_LIBC.mount(*names, ctypes.c_ulong(flags), options.encode()), target)


def _check(status: int, path: Path) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
