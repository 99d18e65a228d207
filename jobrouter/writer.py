"""The only part of the vacuum that runs as root.

Whoever writes HTCondor's config is root, so the pressure script does not. It leaves a request of names
and numbers, which this daemon validates and renders.
"""

import argparse
import logging
import logging.handlers
import os
import signal
import subprocess
import time
from pathlib import Path

import msgspec

from jobrouter.routes import Route, render

MAX_REQUEST_BYTES = 2**20
_POLL_SECONDS = 0.5

log = logging.getLogger(__name__)


def read_request(path: Path) -> list[Route]:
    """The file belongs to another account, which must not get root to follow a link or wait on a pipe."""
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        routes = msgspec.json.decode(stream.read(MAX_REQUEST_BYTES) or b"", type=list[Route])
    if len({route.machinetype for route in routes}) < len(routes):
        raise ValueError("a machine type has two routes")
    return routes


def write_routes(routes: list[Route], path: Path) -> bool:
    """Replace the config file unless it is current. Every HTCondor tool reads it, so it is never partial."""
    content = render(routes).encode()
    if path.exists() and path.read_bytes() == content:
        return False
    draft = path.with_suffix(".draft")
    with draft.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fchmod(stream.fileno(), 0o644)
        os.fsync(stream.fileno())
    draft.replace(path)
    return True


def serve(request: Path, output: Path, reconfig: str) -> None:
    handled, last_fault = None, ""
    must_reconfigure = True  # An earlier writer may have died between writing and telling the router.
    while True:
        try:
            if request.exists(follow_symlinks=False) and (version := _version(request)) != handled:
                if write_routes(routes := read_request(request), output):
                    log.info("routes: %s", " ".join(route.name for route in routes))
                    must_reconfigure = True
                handled = version
            if must_reconfigure:
                subprocess.run(
                    [reconfig, "-daemon", "job_router"], check=True, capture_output=True, timeout=60
                )
            must_reconfigure, last_fault = False, ""
            time.sleep(_POLL_SECONDS)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            if str(error) != last_fault:
                log.warning("the last good routes stay in force: %s", error)
            last_fault = str(error)
            time.sleep(2)


def _version(path: Path) -> tuple[int, int]:
    status = path.lstat()
    return status.st_ino, status.st_ctime_ns


def main() -> None:
    parser = argparse.ArgumentParser(description="Turn the pressure script's requests into JobRouter routes.")
    parser.add_argument("request", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--reconfig", default="condor_reconfig", help="the path of condor_reconfig")
    parser.add_argument("--log", type=Path, required=True)
    arguments = parser.parse_args()
    handler = logging.handlers.RotatingFileHandler(arguments.log, maxBytes=2**20, backupCount=1)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", handlers=[handler])
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The master passes every reconfig on.
    serve(arguments.request, arguments.output, arguments.reconfig)
