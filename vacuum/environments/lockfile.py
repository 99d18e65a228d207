"""Files that carry one choice of versions to other hosts."""

from pathlib import Path

import msgspec
from msgspec.structs import replace

from vacuum.environments.builder import resolve
from vacuum.environments.request import LOCK_FORMAT, Environment, Request, package_name, public_url
from vacuum.errors import VacuumError
from vacuum.files import read_bounded, write_atomically

MAX_BYTES = 16 * 2**20


def locked(path: Path, request: Request, cache: Path, *, refresh: bool) -> Environment:
    """The file's environment. A request with no packages or system means whatever the file was made for.

    The file is for sharing, so a channel's login is left out of it, and comes from the request.
    """
    is_empty = request == Request(channel=request.channel)
    if is_empty or (path.exists() and not refresh):
        environment = _read(path)
        stored = environment.request
        if is_empty:
            request = stored if request == Request() else replace(stored, channel=request.channel)
        if not refresh:
            if _public(Environment(stored)) != _public(Environment(request)):
                raise VacuumError(f"{path} was made for another request; add --refresh to replace it")
            return environment if request == stored else _with_login(_public(environment), request.channel)
    environment = resolve(request, cache, refresh=refresh)
    write_atomically(path, msgspec.json.format(msgspec.json.encode(_public(environment))) + b"\n", mode=0o644)
    return environment


def _public(environment: Environment) -> Environment:
    request = replace(environment.request, channel=public_url(environment.request.channel))
    return Environment(
        request, tuple(replace(each, url=public_url(each.url)) for each in environment.lock or ())
    )


def _with_login(environment: Environment, channel: str) -> Environment:
    public, private = (f"{url.rstrip('/')}/" for url in (public_url(channel), channel))
    lock = tuple(replace(each, url=each.url.replace(public, private, 1)) for each in environment.lock or ())
    return Environment(replace(environment.request, channel=channel), lock)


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
