"""The starter's Chirp proxy, which leads to the job ad and to files on the submit host.

This is what `condor_chirp` does; distributions disagree on where that program is.
"""

import contextlib
import os
import socket
from collections.abc import Iterator
from pathlib import Path

_ERRORS = {-2: "access is denied", -3: "there is no such file", -8: "Chirp I/O is switched off"}
_CHUNK_BYTES = 2**20
_LONGEST_SEEK = 2**30  # The starter reads offsets into 32 bits.


class Starter:
    """Every failure is an OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._replies = connection, connection.makefile("rb")

    def call(self, *words: object) -> int:
        escaped = (str(word).replace("\\", "\\\\").replace(" ", "\\ ") for word in words)
        self._connection.sendall(f"{' '.join(escaped)}\n".encode())
        if not (reply := self._replies.readline()):
            raise ConnectionError("the starter hung up")
        if (result := int(reply)) < 0:
            raise OSError(_ERRORS.get(result, f"Chirp error {result}"))
        return result

    def read_file(self, path: str) -> bytes:
        return self._replies.read(self.call("getfile", path))

    def size_and_time(self, path: str) -> tuple[int, int]:
        self.call("stat", path)
        fields = self._replies.readline().split()
        return int(fields[7]), int(fields[11])

    def stream(self, path: str, offset: int) -> Iterator[bytes]:
        descriptor = self.call("open", path, "r", 0)
        self._replies.readline()
        for done in range(0, offset, _LONGEST_SEEK):
            with contextlib.suppress(OSError):  # The new offset comes back, and overflows.
                self.call("lseek", descriptor, min(_LONGEST_SEEK, offset - done), os.SEEK_CUR)
        while chunk := self._replies.read(self.call("read", descriptor, _CHUNK_BYTES)):
            yield chunk
        self.call("close", descriptor)

    def close(self) -> None:
        self._replies.close()


def config_file() -> Path | None:
    """There is none without a starter. Hooks are not told of it, but run in the directory that has it."""
    path = Path(os.environ.get("_CONDOR_CHIRP_CONFIG") or ".chirp.config")
    return path if os.access(path, os.R_OK) else None


@contextlib.contextmanager
def connect() -> Iterator[Starter]:
    if not (config := config_file()):
        raise ConnectionError("there is no starter")
    host, port, cookie = config.read_text().split()
    with (
        socket.create_connection((host, int(port)), timeout=20) as connection,
        contextlib.closing(Starter(connection)) as starter,
    ):
        starter.call("cookie", cookie)
        yield starter
