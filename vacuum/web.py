"""HTTP requests to experiments' servers, which are not trusted."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from urllib3 import BaseHTTPResponse

from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.settings import Settings
from transfer_plugins.urls import is_local, without_secrets
from transfer_plugins.web import Web, basic_login
from vacuum import __version__
from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError

_VALIDATORS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}


@contextlib.contextmanager
def get(url: str, headers: Mapping[str, str], timeout: float) -> Iterator[BaseHTTPResponse]:
    """A streamed GET. Any failure, also while the body is read, becomes a VacuumError with a short cause."""
    parts, headers = urlsplit(url), {"User-Agent": f"htcondor-vacuum/{__version__}", **headers}
    login, _, server = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = basic_login(login)
    run = Run(Settings("vacuum", os.environ | {"VACUUM_STALL_SECONDS": str(timeout)}))
    try:
        with (
            contextlib.closing(Web(run)) as web,
            web.request("GET", parts._replace(netloc=server).geturl(), headers) as response,
        ):
            yield response
    except TransferError as error:
        raise VacuumError(f"cannot fetch {without_secrets(url)}: {error}") from error


def read_body(response: BaseHTTPResponse, limit: int, seconds: float) -> bytes:
    """The whole body, however slowly the server drips it, or an error. Call this within `get`."""
    late = threading.Event()

    def interrupt() -> None:
        late.set()
        with contextlib.suppress(OSError, ValueError, RuntimeError):  # It has just been closed.
            response.shutdown()

    timer = threading.Timer(seconds, interrupt)
    timer.start()
    try:
        body = bytearray()
        for chunk in response.stream(2**16, decode_content=True):
            body += chunk
            if len(body) > limit:
                raise TransferError(Cause.REFUSED, f"it is larger than the limit of {limit:,} bytes")
    finally:
        timer.cancel()
        if late.is_set():
            raise TransferError(Cause.TIMED_OUT, f"not complete after {seconds:g} seconds")
    return bytes(body)


def conditions(response: BaseHTTPResponse) -> dict[str, str]:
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
