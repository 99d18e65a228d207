"""`gsiftp://`, through `globus-url-copy`."""

import contextlib
import itertools
import math
import re
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

from transfer_plugins import drafts
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.globus import GRIDFTP_CLIENT
from transfer_plugins.urls import Request, encoded, split_server

_CONNECTIONS = 4
_IS_DIRECTORY = "is a directory"
# The client exits with 1 whatever went wrong, and servers answer 500, so only the words tell.
_BY_WORDS = {
    "no space left": Cause.NO_SPACE,
    "quota exceeded": Cause.QUOTA,
    "expired": Cause.UNAUTHENTICATED,
    "credential": Cause.UNAUTHENTICATED,
    "login incorrect": Cause.UNAUTHENTICATED,
    "gss": Cause.UNAUTHENTICATED,
    "no such file": Cause.MISSING,
    "not a directory": Cause.MISSING,
    _IS_DIRECTORY: Cause.REFUSED,
    "permission denied": Cause.FORBIDDEN,
    "path not allowed": Cause.FORBIDDEN,
    "checksum": Cause.CORRUPT,
    "name or service not known": Cause.UNKNOWN_NAME,
    "unable to connect": Cause.CONTACT,
    "aborted": Cause.STALLED,
}


def move_all(requests: Sequence[Request], run: Run) -> None:
    """Files go in batches, each over one connection. Those of a batch that fails go again one by one."""
    by_server = defaultdict(list)
    for request in requests:
        try:
            by_server[split_server(request.rest)[0]].append(request)
        except TransferError as error:
            run.fail([request], error)

    def alone(request: Request) -> int:
        def attempt(_: object) -> int:
            try:
                return _move([request], run)[request]
            except TransferError as error:
                if request.upload or _IS_DIRECTORY not in str(error).lower():
                    raise
            return _move([request], run, directories=True)[request]

        return run.retry(split_server(request.rest)[0], attempt)

    def together(batch: Sequence[Request]) -> None:
        sizes = {}
        if len(batch) > 1:
            with contextlib.suppress(TransferError, OSError):
                sizes = _move(batch, run)
        run.each(lambda request: run.settle(request, sizes.__getitem__ if sizes else alone), batch)

    for group in by_server.values():
        run.each(together, itertools.batched(group, math.ceil(len(group) / _CONNECTIONS), strict=False))


def _move(requests: Sequence[Request], run: Run, *, directories: bool = False) -> dict[Request, int]:
    with contextlib.ExitStack() as stack:
        files = {
            request: request.local if request.upload else stack.enter_context(drafts.drafted(request.local))
            for request in requests
        }
        lines = []
        for request, file in files.items():
            server, path = split_server(request.rest)
            slash = "/" * directories
            pair = [
                f"gsiftp://{server}{encoded(path)}{slash}",
                f"file://{encoded(str(file.absolute()))}{slash}",
            ]
            lines.append(" ".join(reversed(pair) if request.upload else pair) + "\n")
            if directories:
                file.mkdir()
        # The client fails if it is asked for both, as it takes the checksum of the directory too.
        _call("".join(lines), "-recurse" if directories else "-verify-checksum", run)
        return {request: drafts.size_of(file) for request, file in files.items()}


def _call(pairs: str, option: str, run: Run) -> None:
    stall = str(math.ceil(run.stall_seconds))
    command = [GRIDFTP_CLIENT, "-create-dest", "-stall-timeout", stall, option, "-f", "-"]
    try:
        client = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=_environment(run),
            errors="replace",
        )
    except FileNotFoundError:
        raise TransferError(Cause.PARAMETER, f"{GRIDFTP_CLIENT} is not installed on this node") from None
    unsent: str | None = pairs
    with client:
        while True:
            try:
                output, _ = client.communicate(unsent, timeout=0.5)
                break
            except subprocess.TimeoutExpired:
                unsent = None
                if error := run.ending():
                    client.kill()
                    raise error from None
    if client.returncode:
        raise _failure(output, [unquote(urlsplit(url).path) for url in pairs.split()])


def _failure(output: str, paths: list[str]) -> TransferError:
    lines = [line.strip() for line in output.splitlines() if "://" not in line]
    text = " ".join(filter(None, lines))
    said = text.lower()
    for path in sorted(paths, key=len, reverse=True):  # A file's name may hold any of the words.
        said = re.sub(rf"{re.escape(path.lower())}\S*", "", said)
    cause = next((cause for words, cause in _BY_WORDS.items() if words in said), Cause.INTERRUPTED)
    return TransferError(cause, text if len(text) < 600 else f"{text[:200]} ... {text[-400:]}")


def _environment(run: Run) -> dict[str, str]:
    """HTCondor names the proxy only if it was delegated, but either way it is in the job's directory."""
    environment = {**run.settings.environment, "LC_ALL": "C"}
    if name := run.settings.starter_ad("_CONDOR_JOB_AD").get("x509userproxy"):
        proxy = Path(environment["_CONDOR_JOB_AD"]).with_name(Path(name).name)
        if proxy.is_file():
            environment["X509_USER_PROXY"] = str(proxy)
    return environment
