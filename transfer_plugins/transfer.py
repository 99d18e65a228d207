"""Move files through a plugin's back end. This is also how Python programs use the plugins."""

import importlib
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from transfer_plugins.engine import Result, Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.settings import Settings
from transfer_plugins.urls import Request, without_secrets

PLUGINS = {"parrot": "parrot", "globus": "globus", "globusonline": "globus", "gsiftp": "globus"}
"""The subpackage that serves each scheme."""

_TIDYING_SECONDS = 10


def transfer(plugin: str, requests: Sequence[Request], run: Run) -> list[Result]:
    """One result for each request, soon after the deadline at the latest."""
    files = {}
    for request in requests:
        try:
            if PLUGINS.get(request.scheme) != plugin:
                raise TransferError(Cause.PARAMETER, f"{plugin}_plugin does not serve {request.scheme}://")
            files[request] = _files_of(request)
        except (TransferError, OSError) as error:
            run.fail([request], error)
    work = list(dict.fromkeys(file for group in files.values() for file in group))

    def move() -> None:
        try:
            importlib.import_module(f"{__package__}.{plugin}.backend").move_all(work, run)
        except Exception as error:
            run.fail(work, error)

    # The worker may be stuck where no timeout reaches, such as in the resolver or on a hung mount.
    worker = threading.Thread(target=move, daemon=True)
    worker.start()
    while worker.is_alive() and not run.ending():
        worker.join(0.5)
    worker.join(_TIDYING_SECONDS)
    run.fail(work, run.ending() or TransferError(Cause.REFUSED, "the transfer gave no result"))
    return [
        run.results.get(request) or _sum([run.results[file] for file in files[request]], run)
        for request in requests
    ]


def download(url: str, destination: Path, environment: Mapping[str, str] = os.environ) -> int:
    """Fetch one file or directory and return its size, or raise a TransferError that names the URL."""
    request = Request(url, str(destination))
    plugin = PLUGINS.get(request.scheme, "parrot")
    run = Run(Settings(plugin, environment))
    (result,) = transfer(plugin, [request], run)
    if result.error:
        raise TransferError(result.error.cause, describe(request, result.error, run))
    return result.size


def describe(request: Request, error: TransferError, run: Run | None) -> str:
    """The line that reaches the job's hold reason."""
    text = f"cannot {'upload to' if request.upload else 'download'} {without_secrets(request.url)}: {error}"
    if error.earlier:
        text += f" ({len(error.earlier) + 1} attempts)"
    return " ".join((run.without_secrets(text) if run else text).splitlines())


def _files_of(request: Request) -> list[Request]:
    """HTCondor expands a directory before an upload, and for use by hand this does the same."""
    if request.local.exists() and not (request.local.is_file() or request.local.is_dir()):
        # A download is renamed into place, and would replace /dev/null.
        raise TransferError(Cause.PARAMETER, f"{request.local_name} is not a file or a directory")
    if not request.upload or request.local.is_file():
        return [request]
    if not request.local.is_dir():
        raise TransferError(Cause.MISSING, f"there is no file {request.local_name} to upload")
    files = []
    for child in sorted(request.local.iterdir()):
        if child.is_symlink() and child.is_dir():
            raise TransferError(Cause.PARAMETER, f"{child} is a link to a directory")
        files += _files_of(Request(f"{request.url.rstrip('/')}/{child.name}", str(child), upload=True))
    return files


def _sum(results: list[Result], run: Run) -> Result:
    error = next((result.error for result in results if result.error), None)
    ended = max((result.ended for result in results), default=run.began)
    return Result(run.began, ended, sum(result.size for result in results), error)
