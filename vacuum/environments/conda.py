"""Solve and install with rattler, in a process of its own.

Its threads can crash the interpreter's shutdown, and a supervisor should not carry its memory for days.
"""

import asyncio
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import msgspec
lazy import rattler
lazy import rattler.exceptions

from vacuum.environments.request import Package, Unsatisfiable, public_url
from vacuum.errors import VacuumError

# Solving for this host could pick builds that older workers cannot run. These are Enterprise Linux 8's.
_OLDEST_NODE = {"__glibc": "2.28", "__linux": "4.18", "__unix": "0"}
_TIME_LIMIT_SECONDS = 3600


class _Solve(msgspec.Struct, tag=True):
    specs: tuple[str, ...]
    constraints: tuple[str, ...]
    channel: str
    cache: str


class _Install(msgspec.Struct, tag=True):
    packages: tuple[Package, ...]
    prefix: str


class _Reply(msgspec.Struct):
    packages: tuple[Package, ...] = ()
    error: str = ""
    is_unsatisfiable: bool = False


def solve(
    specs: tuple[str, ...], constraints: tuple[str, ...], channel: str, cache: Path
) -> tuple[Package, ...]:
    """`constraints` bind only packages that the `specs` draw in."""
    return _delegate(_Solve(specs, constraints, channel, str(cache)), f"read {public_url(channel)}")


def install(packages: tuple[Package, ...], prefix: Path) -> None:
    if foreign := {package.subdir for package in packages} - {"noarch", _subdir()}:
        raise VacuumError(f"the packages are for {foreign.pop()}, and this node is {_subdir()}")
    _delegate(_Install(packages, str(prefix)), "install the packages")


def fits(spec: str, name: str, version: str) -> bool:
    return bool(
        _parsed(spec).matches(rattler.PackageRecord(name, version, rattler.BuildString("0"), 0, _subdir()))
    )


def _parsed(spec: str) -> Any:
    try:
        return rattler.MatchSpec(spec)
    except rattler.exceptions.InvalidMatchSpecError as error:
        raise Unsatisfiable(f"{spec!r} is not a package with a version: {error}") from error


def _subdir() -> str:
    return f"linux-{platform.machine()}".replace("x86_64", "64")


def _delegate(task: _Solve | _Install, doing: str) -> tuple[Package, ...]:
    try:
        result = subprocess.run(
            ["setpriv", "--pdeathsig=KILL", sys.executable, "-Pm", __name__],
            input=msgspec.json.encode(task),
            stdout=subprocess.PIPE,
            timeout=_TIME_LIMIT_SECONDS,
            check=True,
        )
    except subprocess.SubprocessError as error:
        raise VacuumError(f"cannot {doing}: {error}") from error
    reply = msgspec.json.decode(result.stdout, type=_Reply)
    if reply.is_unsatisfiable:
        raise Unsatisfiable(reply.error)
    if reply.error:
        raise VacuumError(f"cannot {doing}: {reply.error}")
    return reply.packages


async def _solve(task: _Solve) -> _Reply:
    node = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in _OLDEST_NODE.items()
    ]
    try:
        records = await rattler.solve(
            [task.channel],
            [_parsed(spec) for spec in task.specs],
            gateway=rattler.Gateway(cache_dir=Path(task.cache)),
            virtual_packages=node,
            constraints=[_parsed(spec) for spec in task.constraints],
        )
    except rattler.exceptions.SolverError as error:
        raise Unsatisfiable(f"cannot satisfy {' '.join(task.specs)}: {_one_line(error)}") from error
    return _Reply(tuple(sorted(map(_package, records), key=lambda package: package.name)))


def _package(record: Any) -> Package:
    if not record.sha256:
        raise Unsatisfiable(f"the channel gives no SHA-256 for {record.file_name}")
    return Package(
        record.name.normalized,
        str(record.version),
        str(record.build),
        record.subdir,
        record.url,
        record.sha256.hex(),
        tuple(record.depends),
        "python" if record.noarch.python else "generic" if record.noarch.generic else None,
        record.python_site_packages_path,
    )


async def _install(task: _Install) -> _Reply:
    records = []
    for package in task.packages:
        record = rattler.PackageRecord(
            package.name,
            package.version,
            rattler.BuildString(package.build),
            0,
            package.subdir,
            noarch=package.noarch,
            depends=list(package.depends),
            sha256=bytes.fromhex(package.sha256),
            python_site_packages_path=package.python_site_packages_path,
        )
        channel, _, file_name = package.url.rsplit("/", 2)
        records.append(rattler.RepoDataRecord(record, file_name, package.url, channel))
    downloads = Path(task.prefix, ".downloads")
    # Link scripts would run a package's code with the rights of the account that every experiment shares.
    await rattler.install(
        records, task.prefix, downloads, execute_link_scripts=False, show_progress=sys.stderr.isatty()
    )
    shutil.rmtree(downloads)
    return _Reply()


def _one_line(error: Exception) -> str:
    """The solver draws a tree, and a channel's URL may hold a token."""
    text = re.sub(r"\w+://[^\s)]+", lambda url: public_url(url[0]), str(error))
    text = re.sub(r"[\s│├└─]+", " ", text).removeprefix("Cannot solve the request because of: ")
    outer, *causes = text.strip().split(" Caused by: ")
    return ": ".join([outer, *causes[-1:]])[:600]


def _main() -> None:
    task = msgspec.json.decode(sys.stdin.buffer.read(), type=_Solve | _Install)
    try:
        reply = asyncio.run(_solve(task) if isinstance(task, _Solve) else _install(task))
    except Exception as error:  # Rattler's errors have no common base.
        reply = _Reply(error=_one_line(error), is_unsatisfiable=isinstance(error, Unsatisfiable))
    sys.stdout.buffer.write(msgspec.json.encode(reply))
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _main()
