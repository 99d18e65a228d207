"""Unpack what a guest sent back."""

import contextlib
import hashlib
import io
import tarfile
from pathlib import Path, PurePosixPath
from typing import cast

from vacuum.errors import VacuumError

LINKS_FILE = "links.tar"


def unpack_outputs(archive: Path, inputs: Path, results: Path) -> None:
    """New and changed files go to `results/files`.

    Symbolic links and special files go to `results/links.tar`. They would point at the node's files, and
    HTCondor holds a job whose link leads nowhere.
    """
    (results / "files").mkdir()
    try:
        with tarfile.open(inputs) as sent, tarfile.open(archive, "r:") as returned:
            whole, is_cut = _whole_members(returned, archive.stat().st_size)
            members = _changed(sent, returned, whole)
            unusual = {member.name for member in members if member.issym() or member.isdev()}
            unusual |= {member.name for member in members if member.islnk() and member.linkname in unusual}
            plain = [member for member in members if member.name not in unusual]
            returned.extractall(results / "files", plain, filter="data")
    except (tarfile.TarError, KeyError) as error:
        raise VacuumError(f"the guest's output is damaged: {error}") from error
    if unusual:
        with tarfile.open(results / LINKS_FILE, "w") as links:
            for member in members:
                if member.name in unusual:
                    links.addfile(member, io.BytesIO())
    if is_cut:
        raise VacuumError("the guest's output was cut short; only the files that came whole are kept")


def _whole_members(archive: tarfile.TarFile, size: int) -> tuple[list[tarfile.TarInfo], bool]:
    """Those before any cut, and whether there is one. Two empty blocks end an archive."""
    members = []
    with contextlib.suppress(tarfile.ReadError):
        for member in archive:
            if archive.offset > size:
                break
            members.append(member)
    return members, archive.offset + 2 * tarfile.BLOCKSIZE > size


def _changed(
    sent: tarfile.TarFile, returned: tarfile.TarFile, members: list[tarfile.TarInfo]
) -> list[tarfile.TarInfo]:
    """Size and time alone would miss `mv b a` for two inputs that were written together."""
    originals = {_fingerprint(member): member for member in sent.getmembers() if not member.isdir()}
    return [
        member
        for member in members
        if not (original := originals.get(_fingerprint(member)))
        or _digest(sent, original) != _digest(returned, member)
    ]


def _digest(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    stream = archive.extractfile(member) if member.isfile() else None
    return hashlib.file_digest(cast("io.BufferedReader", stream), "sha256").digest() if stream else b""


def _fingerprint(member: tarfile.TarInfo) -> tuple[PurePosixPath, int, int, str]:
    return PurePosixPath(member.name), member.size, int(member.mtime), member.linkname
