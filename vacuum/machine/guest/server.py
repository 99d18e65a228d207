"""The web server of one VM: metadata and features by GET, outputs by PUT."""

import contextlib
import errno
import html
import os
import re
import socketserver
import threading
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any, override
from urllib.parse import quote, unquote

from vacuum.machine.guest.metadata import canonical

MAX_OUTPUTS = 1000
MAX_OUTPUT_BYTES = 2**29
"""For all of a machine's outputs together."""

_SMALL_BYTES = 4096
_MAX_CONNECTIONS = 32
_OUTPUT = re.compile(r"/joboutputs/((?!\.\.?\Z)[^/\x00-\x1f\x7f]+)")
_FEATURE = re.compile(r"/(machinefeatures|jobfeatures)(?:/([^/\x00.][^/\x00]*))?")


class GuestServer(socketserver.ThreadingTCPServer):
    """`directories` are those of the features and the outputs. `on_fault` hears of a write that failed."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = 128

    def __init__(
        self,
        address: tuple[str, int],
        pages: Mapping[str, bytes],
        directories: Mapping[str, Path],
        on_fault: Callable[[OSError], None],
    ) -> None:
        super().__init__(address, _Handler)
        self.pages, self.directories, self.on_fault = pages, directories, on_fault
        self.outputs = directories["joboutputs"]
        self._connections = threading.Semaphore(_MAX_CONNECTIONS)
        self._lock = threading.Lock()
        self._arriving: list[int] = []

    @override
    def process_request(self, request: Any, client_address: Any) -> None:
        self._connections.acquire()
        super().process_request(request, client_address)

    @override
    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connections.release()

    @override
    def handle_error(self, request: Any, client_address: Any) -> None:
        """A guest that drops its connection has harmed only itself."""

    @contextlib.contextmanager
    def room_for(self, name: str, size: int) -> Iterator[bool]:
        """Whether the output fits. Its room is kept for it meanwhile."""
        with self._lock:
            stored = {file.name: file.stat().st_size for file in self.outputs.iterdir()}
            is_expected = stored.pop(name, None) is not None or name == "shutdown_message"
            others = [*stored.values(), *self._arriving]
            # Logs that fill the allowance must not stop the heartbeat or the shutdown message.
            fits = (is_expected or len(others) < MAX_OUTPUTS) and (
                size <= _SMALL_BYTES or size + sum(others) <= MAX_OUTPUT_BYTES
            )
            self._arriving.append(size)
        try:
            yield fits
        finally:
            with self._lock:
                self._arriving.remove(size)


class _Handler(BaseHTTPRequestHandler):
    server: GuestServer
    protocol_version = "HTTP/1.1"
    timeout = 120

    def do_GET(self) -> None:
        path, kind = self._path(), "application/octet-stream"
        body = self.server.pages.get(path)
        if feature := _FEATURE.fullmatch(path):
            directory = self.server.directories[feature[1]]
            with contextlib.suppress(OSError):
                body = (directory / feature[2]).read_bytes() if feature[2] else _index(directory)
            kind = "text/plain" if feature[2] else "text/html"
        self._reply(HTTPStatus.NOT_FOUND if body is None else HTTPStatus.OK, body or b"", kind)

    do_HEAD = do_GET

    def do_PUT(self) -> None:
        output, length = _OUTPUT.fullmatch(self._path()), self.headers.get("Content-Length", "")
        if not output or len(os.fsencode(output[1])) > 255:
            self._reply(HTTPStatus.FORBIDDEN)
        elif not re.fullmatch("[0-9]{1,18}", length):
            self._reply(HTTPStatus.LENGTH_REQUIRED)
        else:
            with self.server.room_for(output[1], int(length)) as fits:
                status = self._store(output[1], int(length)) if fits else HTTPStatus.CONTENT_TOO_LARGE
            self._reply(status)

    def _store(self, name: str, size: int) -> HTTPStatus:
        draft = self.server.outputs.with_name(f".upload-{threading.get_ident()}")
        try:
            with draft.open("wb") as stream:
                while size and (chunk := self.rfile.read(min(size, 2**16))):
                    size -= stream.write(chunk)
            if size:
                return HTTPStatus.BAD_REQUEST
            draft.replace(self.server.outputs / name)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EROFS):
                raise
            self.server.on_fault(error)
            return HTTPStatus.INSUFFICIENT_STORAGE
        finally:
            draft.unlink(missing_ok=True)
        return HTTPStatus.CREATED

    def _path(self) -> str:
        return canonical(unquote(self.path.partition("?")[0]))

    def _reply(self, status: HTTPStatus, body: bytes = b"", kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    @override
    def log_message(self, format: str, *args: Any) -> None:
        """The guest would decide how long this log grows."""


def _index(directory: Path) -> bytes:
    names = sorted(file.name for file in directory.iterdir() if not file.name.startswith("."))
    links = [f'<li><a href="{quote(name)}">{html.escape(name)}</a></li>' for name in names]
    return "\n".join(["<html><body><ul>", *links, "</ul></body></html>", ""]).encode()
