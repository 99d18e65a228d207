"""Bring an image from an experiment's web server into the cache."""

import errno
import re
import time
from collections.abc import Iterator
from typing import cast

import msgspec
from urllib3 import BaseHTTPResponse, HTTPResponse

from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.urls import without_secrets
from vacuum import web
from vacuum.errors import VacuumError
from vacuum.images.cache import NoRoomError, Record, Source
from vacuum.images.contents import BadImageError
from vacuum.machine.blame import ExperimentError

_MOST_ATTEMPTS = 20
_STALL_SECONDS = 30
_SLOWEST_BYTES_PER_SECOND = 20_000


def download(url: str, source: Source, cached: Record | None) -> Record:
    """The newest image, or the cached one if the server fails to give a sound one."""
    try:
        return _with_retries(url, source, cached)
    except NoRoomError:
        raise
    except (VacuumError, BadImageError) as error:
        if cached:
            return source.save(msgspec.structs.replace(cached, checked=time.time()))
        if isinstance(error, BadImageError) or _is_offline(error.__cause__):
            raise
        raise ExperimentError(str(error)) from error


def _with_retries(url: str, source: Source, cached: Record | None) -> Record:
    """A cut connection is resumed for as long as that gets further."""
    attempts, furthest = 1, source.partial()[0]
    while True:
        try:
            return _attempt(url, source, cached)
        except VacuumError:
            if attempts == _MOST_ATTEMPTS or (size := source.partial()[0]) <= furthest:
                raise
            attempts, furthest = attempts + 1, size


def _attempt(url: str, source: Source, cached: Record | None) -> Record:
    offset, version = source.partial()
    headers = {"Accept-Encoding": "identity"} | (cached.validators if cached else {})
    if offset and version:
        headers |= {"Range": f"bytes={offset}-", "If-Range": version}
    with web.get(url, headers, _STALL_SECONDS) as response:
        status, validators = response.status, web.conditions(response)
        if status == 304 and cached:
            return source.save(msgspec.structs.replace(cached, checked=time.time()))
        if "Range" in headers and status in (206, 416):
            rest = re.fullmatch(rf"bytes {offset}-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if not rest or _version(validators) not in ("", version):  # Some servers ignore If-Range.
                source.discard()
                return _attempt(url, source, cached)
            total: int | None = int(rest[1])
        elif status == 200:
            source.begin(_version(validators))
            total = response.length_remaining
        else:
            raise VacuumError(f"cannot fetch {without_secrets(url)}: HTTP status {status}")
        source.append(_body(response), total)
    if total is not None and (size := source.partial()[0]) != total:
        raise VacuumError(f"{without_secrets(url)} is truncated: {size:,} of {total:,} bytes arrived")
    return source.finish(validators, time.time())


def _version(validators: dict[str, str]) -> str:
    """What If-Range takes: a strong tag, or else a date."""
    tag = validators.get("If-None-Match", "")
    return tag if tag.startswith('"') else validators.get("If-Modified-Since", "")


def _body(response: BaseHTTPResponse) -> Iterator[bytes]:
    cast(HTTPResponse, response).enforce_content_length = False  # The caller's message says more.
    deadline = time.monotonic() + 4 * _STALL_SECONDS
    while chunk := response.read1(2**20):
        yield chunk
        deadline += len(chunk) / _SLOWEST_BYTES_PER_SECOND
        if time.monotonic() > deadline:
            raise TransferError(Cause.STALLED, "the server is too slow")


def _is_offline(failure: BaseException | None) -> bool:
    """No route, name server or proxy: the node's own network is at fault."""
    return isinstance(failure, TransferError) and (
        failure.cause in (Cause.NO_RESOLVER, Cause.NO_PROXY)
        or failure.code in (errno.ENETUNREACH, errno.ENETDOWN)
    )
