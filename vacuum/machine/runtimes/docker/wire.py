"""The engine's socket, and the few plain calls that watch a running guest.

The SDK makes every other call, before and after. Here it would double the memory of each slot's supervisor.
"""

import os
import socket

from vacuum.errors import VacuumError

_LONGEST_CAUSE = 130


def find_socket() -> str | None:
    """Docker's, the account's own rootless Podman's, or the system Podman's."""
    places = ("/run/docker.sock", f"/run/user/{os.getuid()}/podman/podman.sock", "/run/podman/podman.sock")
    return next((place for place in places if os.access(place, os.R_OK | os.W_OK)), None)


def require_socket() -> str:
    if place := find_socket():
        return place
    raise VacuumError("there is no socket of Docker's or Podman's that this account may open")


def call(method: str, path: str, timeout: float | None = 120) -> bytes:
    """With HTTP/1.0 the reply is not chunked, and ends when the connection does."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reply:
        try:
            connection.settimeout(timeout)
            connection.connect(require_socket())
            connection.sendall(f"{method} {path} HTTP/1.0\r\nHost: engine\r\n\r\n".encode())
            head, _, body = reply.read().partition(b"\r\n\r\n")
        except OSError as error:
            raise VacuumError(f"cannot reach the container engine: {error}") from error
    if head[9:10] != b"2":
        cause = innermost(body.decode(errors="replace").strip()) or "it hung up"
        raise VacuumError(f"the container engine failed: {cause}")
    return body


def innermost(message: str) -> str:
    """The engine's messages end with the cause, after more layers than a shutdown message has room for."""
    return message if len(message) <= _LONGEST_CAUSE else f"...{message[-_LONGEST_CAUSE:]}"
