"""HTTP requests to experiments' servers, which are not trusted."""

import contextlib
import functools
import ssl
import threading
from collections.abc import Iterator, Mapping
from typing import Any, override

import requests
import requests.adapters
import urllib3

from transfer_plugins.failures import innermost
from transfer_plugins.urls import is_local, redirect_fault, without_secrets
from vacuum import __version__
from vacuum.errors import VacuumError
from vacuum.grid import GRID_AUTHORITIES
from vacuum.machine.blame import ExperimentError

_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@contextlib.contextmanager
def get(url: str, headers: Mapping[str, str], timeout: float) -> Iterator[requests.Response]:
    """A streamed GET. Any failure, also while the body is read, becomes a VacuumError with a short cause."""
    try:
        with _Session() as session:
            session.mount("https://", _GridAdapter())
            session.headers["User-Agent"] = f"htcondor-vacuum/{__version__}"
            with session.get(url, headers=headers, timeout=timeout, stream=True) as response:
                yield response
    except (requests.RequestException, urllib3.exceptions.HTTPError) as error:
        raise VacuumError(f"cannot fetch {without_secrets(url)}: {_root_cause(error)}") from error


def read_body(response: requests.Response, limit: int, seconds: float) -> bytes:
    """The whole body, however slowly the server drips it, or an error."""
    url, body, late = without_secrets(response.url), bytearray(), threading.Event()

    def interrupt() -> None:
        late.set()
        with contextlib.suppress(OSError, ValueError, RuntimeError):  # It has just been closed.
            response.raw.shutdown()

    timer = threading.Timer(seconds, interrupt)
    timer.start()
    try:
        for chunk in response.iter_content(2**16):
            body += chunk
            if len(body) > limit:
                raise VacuumError(f"{url} is larger than the limit of {limit:,} bytes")
    finally:
        timer.cancel()
        if late.is_set():
            raise VacuumError(f"cannot fetch {url}: not complete after {seconds:g} seconds")
    return bytes(body)


def conditions(response: requests.Response) -> dict[str, str]:
    """The headers with which to ask whether this reply is still current."""
    found = {ask: response.headers[told] for told, ask in _VALIDATORS.items() if told in response.headers}
    # Dates are in whole seconds, so a file saved in the second of the reply may change again unnoticed.
    if found.get("If-Modified-Since") == response.headers.get("Date"):
        found.pop("If-Modified-Since", None)
    return found


def refuse_local(url: str, pipe_url: str | None) -> None:
    """A pipe must not turn this host's own services into an experiment's template or image."""
    if pipe_url and is_local(url) and not is_local(pipe_url):
        raise ExperimentError(f"its pipe names {without_secrets(url)}, which is an address on this host")


class _Session(requests.Session):
    @override
    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: requests.Response) -> None:
        """Runs before each redirect is followed."""
        if fault := redirect_fault(response.url, prepared_request.url or ""):
            raise requests.RequestException(fault)
        super().rebuild_auth(prepared_request, response)  # type: ignore[no-untyped-call]


class _GridAdapter(requests.adapters.HTTPAdapter):
    """Trusts the grid's certificate authorities as well as the system's."""

    @override
    def build_connection_pool_key_attributes(self, *args: Any, **kwargs: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **kwargs)
        pool["ssl_context"] = _tls_context()
        return host, pool


@functools.cache
def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(capath=GRID_AUTHORITIES)
    return context


def _root_cause(error: BaseException) -> str:
    """The outer messages are long, and quote the URL with its query."""
    error = innermost(error)
    return getattr(error, "strerror", None) or str(error)
