"""Fetch a small document from an experiment, and fall back on the last good copy."""

import contextlib
import hashlib
import re
from collections.abc import Callable
from pathlib import Path

import msgspec

from transfer_plugins.urls import without_secrets
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.transfers import is_plugin_url
lazy from vacuum import web
lazy from vacuum.transfers.fetch import read_document

MAX_BYTES = 4 * 2**20
TIME_LIMIT_SECONDS = 30

_HTML = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html|head|body|title|h1)\b", re.IGNORECASE
)


class Fetched(msgspec.Struct, frozen=True):
    content: bytes
    outage: str | None = None
    """Why this is the last good copy, and not a fresh one."""


class _Copy(msgspec.Struct, frozen=True):
    content: bytes
    conditions: dict[str, str]


def refuse_error_page(content: bytes) -> None:
    if not content.strip():
        raise ValueError("it is empty")
    if _HTML.match(content):
        raise ValueError("it is a web page, not a template")


def fetch(
    url: str,
    cache: Path,
    *,
    check: Callable[[bytes], object] = refuse_error_page,
    seconds: float = TIME_LIMIT_SECONDS,
) -> Fetched:
    """`check` raises ValueError for content that must not replace the last good copy."""
    kept = _kept(url, cache)
    try:
        copy = _download(url, kept, check, seconds)
    except VacuumError as error:
        if kept is None:
            raise
        return Fetched(kept.content, str(error))
    if copy != kept:
        with contextlib.suppress(OSError):  # The fresh copy serves even if it cannot be kept.
            cache.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(_path(url, cache), msgspec.msgpack.encode(copy))
    return Fetched(copy.content)


def last_good(url: str, cache: Path) -> bytes | None:
    return copy.content if (copy := _kept(url, cache)) else None


def _path(url: str, cache: Path) -> Path:
    return cache / hashlib.sha256(url.encode()).hexdigest()


def _kept(url: str, cache: Path) -> _Copy | None:
    try:
        return msgspec.msgpack.decode(_path(url, cache).read_bytes(), type=_Copy)
    except OSError, msgspec.DecodeError:
        return None


def _download(url: str, kept: _Copy | None, check: Callable[[bytes], object], seconds: float) -> _Copy:
    if is_plugin_url(url):
        copy = _Copy(read_document(url, MAX_BYTES, seconds), {})
    else:
        copy = _from_web(url, kept, seconds)
    try:
        check(copy.content)
    except ValueError as error:
        raise VacuumError(f"cannot use {without_secrets(url)}: {error}") from error
    return copy


def _from_web(url: str, kept: _Copy | None, seconds: float) -> _Copy:
    with web.get(url, kept.conditions if kept else {}, seconds) as response:
        if response.status == 304 and kept:
            return kept
        if response.status != 200:
            raise VacuumError(f"cannot fetch {without_secrets(url)}: HTTP status {response.status}")
        return _Copy(web.read_body(response, MAX_BYTES, seconds), web.conditions(response))
