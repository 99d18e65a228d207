"""One Transfer task for all of a job's files, between a remote collection and the site's."""

import contextlib
import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import globus_sdk

from transfer_plugins import drafts
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.globus.collection import Collection
from transfer_plugins.globus.service import Service
from transfer_plugins.globus.site import Site
from transfer_plugins.listing import Entry
from transfer_plugins.urls import Request

type Item = tuple[str, str, bool]
"""A source, a destination, and whether they are directories."""

# Globus would go on retrying these until the task's deadline.
_HOPELESS = {
    "FILE_NOT_FOUND": Cause.MISSING,
    "NOT_A_DIRECTORY": Cause.MISSING,
    "IS_A_DIRECTORY": Cause.REFUSED,
    "PERMISSION_DENIED": Cause.FORBIDDEN,
    "EXPIRED_CREDENTIALS": Cause.UNAUTHENTICATED,
    "QUOTA_EXCEEDED": Cause.QUOTA,
    "NO_SPACE_LEFT": Cause.NO_SPACE,
}
_LONGEST_POLL = 15


def download(collection: Collection, site: Site, entries: Mapping[Request, Entry], run: Run) -> None:
    if not entries:
        return
    with _workspace(list(entries), collection) as workspace:
        arrivals = {request: workspace / str(number) for number, request in enumerate(entries)}
        items = [
            (entry.path, site.path(arrivals[request]), entry.children is not None)
            for request, entry in entries.items()
        ]

        def keep(request: Request) -> int:
            arrival = arrivals[request]
            if not arrival.exists():
                raise TransferError(Cause.PARAMETER, "the task's files are not here; check GLOBUS_SITE_ROOT")
            size = drafts.size_of(arrival)
            request.local.parent.mkdir(parents=True, exist_ok=True)
            drafts.put_in_place(arrival, request.local)
            return size

        _complete(collection.service, (collection.id, site.collection), items, workspace, entries)
        for request in entries:
            run.settle(request, keep)


def upload(collection: Collection, site: Site, paths: Mapping[Request, str], run: Run) -> None:
    items = [(site.path(request.local), path, False) for request, path in paths.items()]
    with _workspace(list(paths), collection) as workspace:
        _complete(collection.service, (site.collection, collection.id), items, workspace, paths)
    for request in paths:
        run.settle(request, lambda request: request.local.stat().st_size)


def new_submission(service: Service) -> str:
    return str(service.call(lambda client: client.get_submission_id())["value"])


def submit(
    service: Service,
    submission: str,
    ends: tuple[str, str],
    items: Iterable[Item],
    seconds: float | None = None,
) -> str:
    """Return the task's id. However often a submission is repeated, Globus makes one task of it."""
    document = globus_sdk.TransferData(
        *ends,
        label="HTCondor job files",
        submission_id=submission,
        verify_checksum=True,
        encrypt_data=True,
        fail_on_quota_errors=True,
        notify_on_succeeded=False,
        notify_on_failed=False,
        notify_on_inactive=False,
    )
    if seconds is not None:  # In case the plugin is killed, and cannot cancel.
        deadline = datetime.now(UTC) + timedelta(seconds=seconds + 60)
        document["deadline"] = deadline.isoformat(timespec="seconds")
    for source, destination, is_directory in items:
        slash = "/" * is_directory
        document.add_item(source.rstrip("/") + slash, destination + slash, recursive=is_directory)
    return str(service.call(lambda client: client.submit_transfer(document))["task_id"])


def trouble(service: Service, task: Mapping[str, Any]) -> TransferError | None:
    """What is wrong with the task at present, if anything."""
    code = (task.get("fatal_error") or {}).get("code") or task.get("nice_status") or "OK"
    if task["status"] == "SUCCEEDED" or (task["status"] == "ACTIVE" and code in ("OK", "Queued")):
        return None
    cause = _HOPELESS.get(code, Cause.INTERRUPTED if task["status"] == "ACTIVE" else Cause.REFUSED)
    if task["status"] == "INACTIVE":
        cause, code = Cause.UNAUTHENTICATED, "its credentials have expired"
    message = f"Globus task {task['task_id']}: {code}"
    with contextlib.suppress(TransferError):
        errors = {"filter": "is_error:1"}
        for event in service.call(
            lambda client: client.task_event_list(task["task_id"], limit=1, query_params=errors)
        ):
            message += f": {event['description']}: {' '.join(event['details'].split())[:300]}"
    return TransferError(cause, message)


@contextlib.contextmanager
def _workspace(requests: list[Request], collection: Collection) -> Iterator[Path]:
    """A directory whose name a plugin that is killed and run again for the same files finds again."""
    digest = hashlib.sha256(collection.id.encode())
    for request in requests:
        status = request.local.stat() if request.upload else None
        digest.update(ascii((request, status and (status.st_size, status.st_mtime_ns))).encode())
    workspace = drafts.beside(requests[0].local) / f".globus-{digest.hexdigest()[:16]}"
    try:
        yield workspace
    finally:
        drafts.remove(workspace)


def _complete(
    service: Service, ends: tuple[str, str], items: list[Item], workspace: Path, requests: Iterable[Request]
) -> None:
    kept = workspace / "submission-v1"
    submission = (kept.exists() and kept.read_text()) or new_submission(service)
    with contextlib.suppress(OSError):  # Output must be able to leave a full disk.
        workspace.mkdir(parents=True, exist_ok=True)
        kept.write_text(submission)
    task_id = submit(service, submission, ends, items, service.run.seconds_left)
    service.run.note(requests, GlobusTask=task_id)
    try:
        _wait(service, task_id)
    except Exception:
        _cancel(service, task_id)
        raise


def _wait(service: Service, task_id: str) -> None:
    run, pause = service.run, 0.2
    moved, healthy_at = 0, time.monotonic()
    while (task := service.call(lambda client: client.get_task(task_id)).data)["status"] != "SUCCEEDED":
        error = trouble(service, task)
        # Checksums are slow and show as no progress, so only a task with a fault can be called stalled.
        if not error or task["bytes_transferred"] > moved:
            moved, healthy_at = task["bytes_transferred"], time.monotonic()
        patience = run.stall_seconds * run.attempts
        if error and not error.cause.transient:
            raise error
        if error and time.monotonic() - healthy_at > patience:
            raise TransferError(Cause.STALLED, f"no progress in {patience:g} s: {error}")
        run.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_POLL)


def _cancel(service: Service, task_id: str) -> None:
    """Not through `Service.call`, which does nothing once the run has ended."""
    for _ in range(3):
        with contextlib.suppress(globus_sdk.GlobusError, TransferError):
            service.client.cancel_task(task_id)
            return
        time.sleep(1)
