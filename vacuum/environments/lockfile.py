"""Files that carry one choice of versions to other hosts."""

from pathlib import Path

import msgspec

from vacuum.environments.builder import resolve
from vacuum.environments.request import LOCK_FORMAT, Environment, Request, package_name
from vacuum.errors import VacuumError
from vacuum.files import read_bounded, write_atomically

MAX_BYTES = 16 * 2**20


def locked(path: Path, request: Request, cache: Path, *, refresh: bool) -> Environment:
    """The file's environment. An empty request means whatever the file was made for."""
    is_empty = request == Request()
    if is_empty or (path.exists() and not refresh):
        environment = _read(path)
        if not is_empty and environment.request != request:
            raise VacuumError(f"{path} was made for another request; add --refresh to replace it")
        if not refresh:
            return environment
        request = environment.request
    environment = resolve(request, cache, refresh=refresh)
    write_atomically(path, msgspec.json.format(msgspec.json.encode(environment)) + b"\n", mode=0o644)
    return environment


def _read(path: Path) -> Environment:
    try:
        environment = msgspec.json.decode(read_bounded(path, MAX_BYTES).decode("utf-8-sig"), type=Environment)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise VacuumError(f"{path} is not a lock file: {error}") from error
    if environment.format != LOCK_FORMAT:
        raise VacuumError(f"{path} has format {environment.format}, and this release reads {LOCK_FORMAT}")
    names = {package.name for package in environment.lock or ()}
    if environment.lock is None or not names.issuperset(map(package_name, environment.request.packages)):
        raise VacuumError(f"{path} is not a lock file: it lacks the versions of its packages")
    return environment
