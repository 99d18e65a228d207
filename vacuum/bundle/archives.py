"""A bundle as a tarball, or as a package that `dpkg-deb` or `rpmbuild` makes."""

import gzip
import hashlib
import io
import platform
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from vacuum import __version__
from vacuum.bundle import NAME
from vacuum.bundle.contents import Contents, commands
from vacuum.programs import run_program

PREFIX = Path("/opt", NAME)

_SUMMARY = "The vacuum model for HTCondor pools, with its own Python"
_ADD_ACCOUNT = (
    "getent passwd vacuum >/dev/null ||"
    " useradd --system --create-home --home-dir /var/lib/vacuum --shell /usr/sbin/nologin vacuum"
)
# Python compiles what had not been compiled, and the package manager does not know those files.
_CLEAN_UP = f"find {PREFIX} -name __pycache__ -prune -exec rm -r {{}} +"
_CONTROL = """Package: {name}
Version: {version}
Architecture: {architecture}
Maintainer: {name}
Section: science
Depends: passwd
Description: {summary}
"""
# The tree needs nothing of the system and offers it nothing, so RPM must neither scan nor rewrite it.
_SPEC = """%global __os_install_post %{{nil}}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _rpmformat 4
Name: {name}
Version: {version}
Release: 1
Summary: {summary}
License: Apache-2.0 and others
AutoReqProv: no
Requires(pre): shadow-utils
%description
{summary}.
%install
cp -al {tree}/. %{{buildroot}}
%pre
{add_account}
%preun
[ "$1" != 0 ] || {clean_up}
%files
%defattr(-,root,root)
{prefix}
/usr/bin/*
"""


def fingerprint(contents: Contents) -> str:
    """Changes whenever the bundle would. Compiled Python follows its source, and so is left out."""
    digest = hashlib.sha256()
    for name, source in contents.items():
        if not name.endswith(".pyc"):
            stamp = source if isinstance(source, bytes) else (source.stat().st_size, source.stat().st_mtime)
            digest.update(repr((name, stamp)).encode())
    return digest.hexdigest()[:16]


def write_tarball(contents: Contents, path: Path) -> None:
    # Every site has gzip. Its higher levels take three times as long to save a tenth.
    with gzip.open(path, "wb", compresslevel=3) as stream:
        _write_tar(contents, stream)


def write_deb(contents: Contents, path: Path) -> None:
    architecture = run_program("dpkg", "dpkg", "--print-architecture")
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        tree = _lay_out(contents, Path(work))
        (control := tree / "DEBIAN").mkdir()
        (control / "control").write_text(
            _CONTROL.format(name=NAME, version=__version__, architecture=architecture, summary=_SUMMARY)
        )
        (control / "preinst").write_text(f"#!/bin/sh\n{_ADD_ACCOUNT}\n")
        (control / "prerm").write_text(f"#!/bin/sh\n{_CLEAN_UP}\n")
        for each in (control, control / "preinst", control / "prerm"):
            each.chmod(0o755)
        run_program("dpkg-deb", "dpkg", "--root-owner-group", "-Zgzip", "-z6", "--build", tree, path)


def write_rpm(contents: Contents, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as work:
        fields = {"name": NAME, "version": __version__, "summary": _SUMMARY, "add_account": _ADD_ACCOUNT}
        fields["clean_up"] = _CLEAN_UP
        tree = _lay_out(contents, Path(work).absolute())
        (spec := Path(work, "spec")).write_text(_SPEC.format(tree=f"'{tree}'", prefix=PREFIX, **fields))
        run_program("rpmbuild", "rpm-build", "-bb", "--quiet", "--define", f"_topdir {tree.parent}", spec)
        next(Path(work).glob("RPMS/*/*.rpm")).replace(path)


WRITERS: dict[str, Callable[[Contents, Path], None]] = {
    "tar.gz": write_tarball,
    "deb": write_deb,
    "rpm": write_rpm,
}


def file_name(kind: str) -> str:
    return f"{NAME}-{__version__}-{platform.machine()}.{kind}"


def _write_tar(contents: Contents, stream: io.BufferedIOBase) -> None:
    with tarfile.open(fileobj=stream, mode="w|") as archive:
        directories = {parent for name in contents for parent in Path(NAME, name).parents[:-1]}
        for directory in sorted(directories | {Path(NAME, "local")}):
            archive.addfile(_entry(str(directory), tarfile.DIRTYPE, 0o755))
        # Where Debian's Python says that commands are.
        link = _entry(f"{NAME}/local/bin", tarfile.SYMTYPE, 0o777)
        archive.addfile(link.replace(linkname="../bin"))
        for name, source in contents.items():
            entry = _entry(f"{NAME}/{name}", tarfile.REGTYPE, 0o644)
            if isinstance(source, bytes):
                entry.size, entry.mode = len(source), 0o755 if source.startswith(b"#!") else 0o644
                archive.addfile(entry, io.BytesIO(source))
                continue
            status = source.stat()
            entry.size, entry.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
            entry.mtime = int(status.st_mtime)  # Compiled Python is valid only with its source's time.
            with source.open("rb") as content:
                archive.addfile(entry, content)


def _entry(name: str, kind: bytes, mode: int) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.mtime = kind, mode, int(Path(__file__).stat().st_mtime)
    return entry


def _lay_out(contents: Contents, work: Path) -> Path:
    """The files of a package, as they will be installed."""
    tree = work / "tree"
    for directory in (tree, tree / "opt", tree / "usr", tree / "usr/bin"):
        directory.mkdir()
        directory.chmod(0o755)
    with tempfile.TemporaryFile(dir=work) as stream:
        _write_tar(contents, stream)
        stream.seek(0)
        with tarfile.open(fileobj=stream) as archive:
            archive.extractall(tree / "opt", filter="tar")
    for command in commands():
        (tree / "usr/bin" / command.name).symlink_to(PREFIX / "bin" / command.name)
    return tree
