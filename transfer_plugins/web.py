"""HTTP over kept connections, through a list of proxies with fail-over."""

import base64
import contextlib
import functools
import http.client
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

import urllib3
from urllib3 import BaseHTTPResponse

from transfer_plugins import drafts
from transfer_plugins.engine import CHUNK, Run
from transfer_plugins.failures import Cause, TransferError, explain, innermost
from transfer_plugins.plugin import VERSION
from transfer_plugins.proxies import DIRECT, Proxies
from transfer_plugins.urls import redirect_fault

GRID_AUTHORITIES = Path("/etc/grid-security/certificates")

_SYSTEM_AUTHORITIES = ("/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/certs/ca-certificates.crt")
_REDIRECTS = 10
_CONNECT_SECONDS = 10
_BY_STATUS = {
    **dict.fromkeys((404, 410), Cause.MISSING),
    **dict.fromkeys((408, 429, 500, 502, 503, 504), Cause.INTERRUPTED),
    401: Cause.UNAUTHENTICATED,
    403: Cause.FORBIDDEN,
    407: Cause.UNAUTHENTICATED,
    413: Cause.QUOTA,
    507: Cause.NO_SPACE,
}


class Web:
    """Each method makes one attempt, which may try every proxy. `Run.retry` makes the further ones."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._proxies = Proxies(run.settings)
        self._managers: dict[tuple[str, bool], urllib3.PoolManager] = {}

    def close(self) -> None:
        for manager in self._managers.values():
            manager.clear()

    def download(
        self,
        url: str,
        path: Path,
        headers: Mapping[str, str],
        size: int | None = None,
        sha1: str | None = None,
    ) -> int:
        with self.get(url, headers) as chunks:
            return drafts.write(path, self._run.counted(chunks), size=size, sha1=sha1)

    def read(self, url: str, headers: Mapping[str, str], limit: int) -> bytes:
        body = bytearray()
        with self.get(url, headers) as chunks:
            for chunk in chunks:
                body += chunk
                if len(body) > limit:
                    raise TransferError(Cause.REFUSED, f"it is larger than the limit of {limit:,} bytes")
        return bytes(body)

    @contextlib.contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[Iterator[bytes]]:
        with self.request("GET", url, headers) as response:
            if response.status != 200:
                raise _refusal(response)
            yield self._body(response)

    def send(self, method: str, url: str, headers: Mapping[str, str], path: Path | None = None) -> int:
        size = path.stat().st_size if path else 0
        with self.request(method, url, {**headers, "Content-Length": str(size)}, path) as response:
            if response.status not in (200, 201, 204):
                raise _refusal(response)
        return size

    def _body(self, response: BaseHTTPResponse) -> Iterator[bytes]:
        return self._run.watched(iter(lambda: response.read1(CHUNK, decode_content=False), b""))

    @contextlib.contextmanager
    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: Path | None = None
    ) -> Iterator[BaseHTTPResponse]:
        """The answer at the end of any redirects, whatever its status."""
        headers = {"User-Agent": f"htcondor-vacuum-transfer/{VERSION}", **headers}
        for _ in range(_REDIRECTS):
            proxy, response = self._open(method, url, headers, body)
            try:
                location = response.get_redirect_location()
                if not location or (method != "GET" and response.status not in (307, 308)):
                    yield response
                    return
            except urllib3.exceptions.HTTPError as error:
                raise self._failure(proxy, error) from None
            finally:
                _release(response)
            url, is_same_server = _redirected(url, location)
            if not is_same_server:
                headers = {name: value for name, value in headers.items() if name != "Authorization"}
        raise TransferError(Cause.REFUSED, f"more than {_REDIRECTS} redirects")

    def _open(
        self, method: str, url: str, headers: Mapping[str, str], body: Path | None
    ) -> tuple[str, BaseHTTPResponse]:
        """The first answer that is not a proxy's own fault."""
        seconds = self._run.timeout
        for proxy in self._proxies.to_try(url):
            try:
                response = self._manager(proxy, url.startswith("https:")).urlopen(
                    method,
                    url,
                    headers=headers,
                    body=body and self._run.watched(drafts.read(body)),
                    timeout=urllib3.Timeout(connect=min(seconds, _CONNECT_SECONDS), read=seconds),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                    decode_content=False,
                )
            except urllib3.exceptions.HTTPError as error:
                failure = self._failure(proxy, error)
                continue
            if proxy == DIRECT or not (
                "X-Squid-Error" in response.headers or response.status in (502, 503, 504)
            ):
                return proxy, response
            _release(response)
            failure = self._failure(proxy, _refusal(response))
        raise failure

    def _failure(self, proxy: str, error: Exception) -> TransferError:
        inner = error if isinstance(error, TransferError) else innermost(error)
        if isinstance(inner, http.client.HTTPException | urllib3.exceptions.ProtocolError):
            inner = EOFError()
        failure = explain(inner)
        if proxy == DIRECT:
            return failure
        if inner is not error and failure.cause in (Cause.CONTACT, Cause.UNKNOWN_NAME):
            failure.cause = Cause.NO_PROXY
        self._proxies.shun(proxy)
        failure.server = urlsplit(proxy).netloc.rpartition("@")[2]
        return failure.about(f"through the proxy {failure.server}")

    def _manager(self, *key: *tuple[str, bool]) -> urllib3.PoolManager:
        return self._managers.get(key) or self._managers.setdefault(key, self._new_manager(*key))

    def _new_manager(self, proxy: str, secure: bool) -> urllib3.PoolManager:
        context = _tls_context(self._run.settings.environment.get("X509_CERT_DIR")) if secure else None
        if proxy == DIRECT:
            return urllib3.PoolManager(maxsize=self._run.parallel, ssl_context=context)
        login = urlsplit(proxy).netloc.rpartition("@")[0]
        headers = {"Proxy-Authorization": basic_login(login)} if login else {}
        return urllib3.ProxyManager(
            proxy, proxy_headers=headers, maxsize=self._run.parallel, ssl_context=context
        )


@functools.cache
def _tls_context(more_authorities: str | None) -> ssl.SSLContext:
    """Reading the system's authorities takes longer than a small transfer."""
    context, built_in = ssl.create_default_context(), ssl.get_default_verify_paths()
    if not (built_in.cafile or built_in.capath):  # A bundle's OpenSSL looks where its build host had them.
        for path in filter(Path.exists, map(Path, _SYSTEM_AUTHORITIES)):
            context.load_verify_locations(path)
    for directory in filter(None, (str(GRID_AUTHORITIES), more_authorities)):
        context.load_verify_locations(capath=directory)
    return context


def basic_login(login: str) -> str:
    """The header's value for the `USER:PASSWORD` of a URL."""
    return f"Basic {base64.b64encode(unquote_to_bytes(login if ':' in login else f'{login}:')).decode()}"


def _redirected(source: str, location: str) -> tuple[str, bool]:
    """The next URL, and whether it is the same server's, which may be given the same credentials."""
    with contextlib.suppress(UnicodeError):  # Headers are read as Latin-1.
        location = location.encode("latin-1").decode()
    try:
        old, new = urlsplit(source), urlsplit(url := urljoin(source, location))
    except ValueError:
        raise TransferError(Cause.REFUSED, "it redirects to something that is not a URL") from None
    if fault := redirect_fault(source, url):
        raise TransferError(Cause.REFUSED, fault)
    return url, old.netloc == new.netloc


def cause_of_status(status: int) -> Cause:
    return _BY_STATUS.get(status, Cause.REFUSED)


def _release(response: BaseHTTPResponse) -> None:
    """Keep the connection if little or nothing of the body is left on it."""
    if response.length_remaining is not None and response.length_remaining < 2**14 and response.status != 200:
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            response.read1(2**14, decode_content=False)  # Only once, as the rest may drip for ever.
    response.close()
    response.release_conn()


def _refusal(response: BaseHTTPResponse) -> TransferError:
    status, wait = response.status, response.headers.get("Retry-After", "")
    message = f"HTTP {status} {http.client.responses.get(status, '')}".strip()
    cause = cause_of_status(status)
    if status == 401:
        message += ": the token is missing, expired or invalid"
    if squid_error := response.headers.get("X-Squid-Error"):
        message += f" ({squid_error[:40]})"
        cause = Cause.CONTACT if squid_error.startswith("ERR_CONNECT_FAIL") else cause
    return TransferError(cause, message, code=status, wait=int(wait) if wait.isdecimal() else 0)
