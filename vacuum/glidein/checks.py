"""Find out before any user's job does that this node would fail it, or that the pool is out of reach."""

import os
import shutil
import socket
from urllib.parse import urlsplit

from vacuum.glidein.guest import Failure, Guest, last_line
from vacuum.glidein.order import ENVIRONMENT_FAULT, MIDDLEWARE_FAULT

LEAST_FREE_MB = 100

_CHECK_SECONDS = 300
_CONNECT_SECONDS = 20


def check_node(guest: Guest) -> None:
    if (free := shutil.disk_usage(guest.directory).free // 2**20) < LEAST_FREE_MB:
        raise Failure(500, f"Node fault: only {free} MiB of the scratch disk are free")
    if os.statvfs(guest.directory).f_flag & os.ST_NOEXEC:
        raise Failure(500, "Node fault: the scratch disk is mounted noexec")
    if guest.enter and (result := guest.run(*guest.enter, "true", seconds=_CHECK_SECONDS)).returncode:
        raise Failure(500, f"{ENVIRONMENT_FAULT} cannot enter it: {last_line(result)}")
    if script := guest.order.check:
        path = guest.directory / "check"
        path.write_bytes(script if script.startswith(b"#!") else b"#!/bin/sh\n" + script)
        path.chmod(0o700)
        if (result := guest.run(*guest.enter, path, seconds=_CHECK_SECONDS)).returncode:
            raise Failure(500, f"Node fault: the experiment's check failed: {last_line(result)}")


def check_reach(address: str, default_port: int = 0) -> None:
    parts = urlsplit(f"//{address}")
    try:
        socket.create_connection((parts.hostname, parts.port or default_port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Failure(700, f"{MIDDLEWARE_FAULT} cannot reach {address}: {error.strerror or error}") from error
