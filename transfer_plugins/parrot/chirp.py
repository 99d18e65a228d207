"""The Chirp protocol of cctools' `chirp_server`: a line for each request, and a number for each reply."""

import contextlib
import os
import posixpath
import re
import socket
import stat
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from transfer_plugins import drafts, listing
from transfer_plugins.engine import CHUNK, Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.listing import Entry
from transfer_plugins.urls import encoded

_PORT = 9094
_METHODS = ("hostname", "address")
_CONNECTIONS = 8  # The server forks for each.
_LONGEST_LINE = 8192
_ERRORS = {
    -1: (Cause.UNAUTHENTICATED, "not authenticated"),
    -2: (Cause.FORBIDDEN, "permission denied"),
    -3: (Cause.MISSING, "no such file or directory"),
    -5: (Cause.QUOTA, "too big for the server"),
    -6: (Cause.NO_SPACE, "no space left on the server"),
    -13: (Cause.REFUSED, "is a directory"),
    -14: (Cause.MISSING, "not a directory"),
    **dict.fromkeys((-7, -9, -10, -11, -17, -18, -19), (Cause.INTERRUPTED, "the server is busy")),
}


class _Connection:
    def __init__(self, server: str, run: Run) -> None:
        methods = run.settings.text("CHIRP_AUTH").lower().replace(",", " ").split() or _METHODS
        if not set(methods) <= set(_METHODS):
            raise run.settings.error("CHIRP_AUTH", "hostname, address or both")
        address = urlsplit(f"//{server}")
        self._run = run
        self._socket = socket.create_connection((address.hostname, address.port or _PORT), run.timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._replies = self._socket.makefile("rb")
        for method in methods:
            self._socket.sendall(f"{method}\n".encode())
            # The server says whether it knows the method, whether that worked, and whether it lets us in.
            if all(self._line() == "yes" for _ in range(3)):
                self._subject = f"{self._line()}:{self._line()}"
                return
        self.close()
        raise TransferError(Cause.UNAUTHENTICATED, f"the server accepts no login by {' or '.join(methods)}")

    def close(self) -> None:
        self._replies.close()
        self._socket.close()

    def call(self, command: str, *arguments: str | int) -> int:
        words = [encoded(word) if isinstance(word, str) else str(word) for word in arguments]
        self._socket.sendall(f"{command} {' '.join(words)}\n".encode())
        return self._status()

    def stat(self, path: str) -> Entry:
        self.call("stat", path)
        return _entry(path, self._line())

    def children(self, directory: Entry) -> dict[str, Entry]:
        self.call("getlongdir", directory.path)
        lines = []
        for name in iter(self._line, ""):
            self._run.check()
            lines.append((name, self._line()))
            listing.check_count(len(lines))
        children = {}
        for name, facts in lines:
            if name not in (".", ".."):
                child = _entry(listing.child_path(directory, name), facts)
                if stat.S_ISLNK(child.mode):
                    target = self._short(self.call("readlink", child.path, _LONGEST_LINE))
                    child = Entry(child.path, child.mode, target=os.fsdecode(target))
                children[name] = child
        return children

    def get(self, path: str, local: Path) -> None:
        drafts.write(local, self._run.counted(self._run.watched(self._chunks(self.call("getfile", path)))))
        self._verify(path, local)

    def put(self, local: Path, path: str) -> int:
        status = local.stat()
        self.call("putfile", path, status.st_mode & 0o777, status.st_size)
        for chunk in self._run.watched(drafts.read(local)):
            self._socket.sendall(chunk)
        self._status()
        self._verify(path, local)
        return status.st_size

    def _verify(self, path: str, local: Path) -> None:
        # The server is silent while it reads the file.
        self._socket.settimeout(self._run.timeout + local.stat().st_size / 10**7)
        theirs = self._short(self.call("md5", path))
        self._socket.settimeout(self._run.timeout)
        if drafts.checksum(local, "md5") != theirs.hex():
            raise TransferError(Cause.CORRUPT, "corrupt: its checksum differs from the server's")

    def _status(self) -> int:
        if not re.fullmatch(r"-?[0-9]{1,19}", line := self._line().strip()):
            raise _not_chirp()
        if (status := int(line)) >= 0:
            return status
        cause, message = _ERRORS.get(status, (Cause.REFUSED, f"Chirp error {status}"))
        raise TransferError(
            cause, message + f" for {self._subject}" * (cause is Cause.FORBIDDEN), code=status
        )

    def _line(self) -> str:
        if not (line := self._replies.readline(_LONGEST_LINE)).endswith(b"\n"):
            raise EOFError
        return os.fsdecode(line[:-1])

    def _short(self, size: int) -> bytes:
        if size > _LONGEST_LINE:
            raise _not_chirp()
        return b"".join(self._chunks(size))

    def _chunks(self, size: int) -> Iterator[bytes]:
        while size:
            if not (chunk := self._replies.read1(min(size, CHUNK))):
                raise EOFError
            size -= len(chunk)
            yield chunk


class Chirp:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._idle: defaultdict[str, list[_Connection]] = defaultdict(list)
        self._lock, self._making = threading.Lock(), threading.Lock()
        self._places = threading.Semaphore(_CONNECTIONS)

    def close(self) -> None:
        for connections in self._idle.values():
            for connection in connections:
                connection.close()

    def download(self, server: str, path: str, destination: Path) -> int:
        def fetch(entry: Entry, local: Path) -> None:
            self._use(server, lambda connection: connection.get(entry.path, local))

        top = self._use(server, lambda connection: connection.stat(path))
        listing.explore(top, lambda entry: self._use(server, lambda connection: connection.children(entry)))
        return listing.copy(top, destination, fetch, self._run)

    def upload(self, server: str, path: str, source: Path) -> int:
        parent = posixpath.dirname(path)
        draft = posixpath.join(parent, drafts.draft_name())

        def attempt(connection: _Connection) -> int:
            try:
                size = connection.put(source, draft)
            except TransferError as error:
                # Where there is no directory there is no access list, so the server may also say "denied".
                if error.cause not in (Cause.MISSING, Cause.FORBIDDEN):
                    raise
                # A new directory is there a moment before its access list is.
                with self._making:
                    for directory in listing.lineage(parent):
                        with contextlib.suppress(TransferError):
                            connection.call("mkdir", directory, 0o755)
                size = connection.put(source, draft)
            connection.call("rename", draft, path)
            return size

        try:
            return self._use(server, attempt)
        except TransferError as error:
            if error.code < 0 or error.cause is Cause.CORRUPT:  # The server itself deletes one that was cut.
                with contextlib.suppress(TransferError):
                    self._use(server, lambda connection: connection.call("unlink", draft))
            raise

    def _use[T](self, server: str, action: Callable[[_Connection], T]) -> T:
        def attempt(_: object) -> T:
            with self._places:
                with self._lock:
                    idle = self._idle[server].pop() if self._idle[server] else None
                connection = idle or _Connection(server, self._run)
                try:
                    value = action(connection)
                except BaseException:
                    connection.close()  # It may be in the middle of a reply.
                    raise
                self._idle[server].append(connection)
                return value

        return self._run.retry(server, attempt)


def _not_chirp() -> TransferError:
    return TransferError(Cause.REFUSED, "the server's answer is not in the Chirp protocol")


def _entry(path: str, facts: str) -> Entry:
    _, _, mode, _, _, _, _, size, _, _, _, mtime, _ = map(int, facts.split())
    return Entry(path, mode, size, mtime, children={} if stat.S_ISDIR(mode) else None)
