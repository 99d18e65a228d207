"""Unpack what a guest sent back."""

import io
import tarfile
from pathlib import Path, PurePosixPath

from vacuum.errors import VacuumError

LINKS_FILE = "links.tar"


def unpack_outputs(archive: Path, inputs: Path, results: Path) -> None:
    """New and changed files go to `results/files`.

    Symbolic links and special files go to `results/links.tar`. They would point at the node's files, and
    HTCondor holds a job whose link leads nowhere.
    """
    with tarfile.open(inputs) as sent:
        unchanged = {_fingerprint(member) for member in sent if not member.isdir()}
    (results / "files").mkdir()
    try:
        with tarfile.open(archive, "r:") as returned:
            members = [member for member in returned if _fingerprint(member) not in unchanged]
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


def _fingerprint(member: tarfile.TarInfo) -> tuple[PurePosixPath, int, int, str]:
    return PurePosixPath(member.name), member.size, int(member.mtime), member.linkname
