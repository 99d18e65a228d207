"""Fetch Vacuum Pipes: the JSON documents in which experiments publish their machine types."""

import codecs
import threading
import time
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import msgspec

from vacuum.errors import VacuumError
from vacuum.templates.fetch import fetch, last_good

MAX_BYTES = 2**20
MAX_MACHINETYPES = 100
_RETRY_SECONDS = 60
_LONGEST_CACHE_SECONDS = 86400


class Pipe(msgspec.Struct, frozen=True):
    document: dict[str, Any] | None
    fault: str | None = None
    """With a document, why that is the last good one."""


class _Outline(msgspec.Struct):
    machinetypes: Annotated[list[dict[str, Any]], msgspec.Meta(max_length=MAX_MACHINETYPES)] = []
    cache_seconds: Annotated[float, msgspec.Meta(ge=0)] = 3600


class Pipes:
    """Fetches in the background. A daemon keeps one of these, and has little `patience` for a new pipe."""

    def __init__(self, cache: Path, patience: float | None = None) -> None:
        self._cache, self._patience = cache, patience
        self._pipes: dict[str, Pipe] = {}
        self._due: dict[str, float] = {}

    def read(self, urls: Collection[str]) -> dict[str, Pipe]:
        newcomers = []
        for url in urls:
            if time.monotonic() >= self._due.get(url, 0):
                self._due[url] = float("inf")
                thread = threading.Thread(target=self._refresh, args=(url,), daemon=True)
                if url not in self._pipes:
                    self._pipes[url] = self._at_hand(url, "it has not arrived yet")
                    newcomers.append(thread)
                thread.start()
        began = time.monotonic()
        for thread in newcomers:
            thread.join(self._patience and max(0, began + self._patience - time.monotonic()))
        return {url: self._pipes[url] for url in urls}

    def _at_hand(self, url: str, fault: str) -> Pipe:
        content = last_good(url, self._cache)
        return Pipe(_parse(content) if content else None, fault)

    def _refresh(self, url: str) -> None:
        try:
            fetched = fetch(url, self._cache, check=_parse)
            pipe = Pipe(_parse(fetched.content), fetched.outage)
        except Exception as error:  # Whatever an experiment's server provokes is that pipe's fault alone.
            pipe = Pipe(
                self._pipes[url].document, str(error) if isinstance(error, VacuumError) else repr(error)
            )
        seconds = min(_outline(pipe.document or {}).cache_seconds, _LONGEST_CACHE_SECONDS)
        self._pipes[url] = pipe
        self._due[url] = time.monotonic() + (min(seconds, _RETRY_SECONDS) if pipe.fault else seconds)


def _parse(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        document = msgspec.json.decode(content.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
        _outline(document)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ValueError(f"it is not a Vacuum Pipe: {error}") from error
    # The second is the flat form of Vac 2, which describes a single type.
    if "machinetypes" not in document and not document.keys() & {"user_data", "root_image"}:
        raise ValueError("it is not a Vacuum Pipe: it has no `machinetypes`")
    return document


def _outline(document: dict[str, Any]) -> _Outline:
    return msgspec.convert(document, _Outline, strict=False)
