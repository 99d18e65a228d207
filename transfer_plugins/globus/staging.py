"""Output that is handed to Globus from a staging area, so that the job's slot is free at once.

Each hand-off is a directory with the files, numbered, and a record. It stays until its task has succeeded.
"""

import json
import os
import tempfile
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from transfer_plugins import drafts
from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError, explain
from transfer_plugins.globus import tasks
from transfer_plugins.globus.collection import Collection
from transfer_plugins.globus.service import Service
from transfer_plugins.globus.site import Site
from transfer_plugins.urls import Request

_PREFIX, _RECORD, _FORMAT = "hand-off-", "record.json", 1
_ABANDONED_SECONDS = 7 * 86400


@dataclass(frozen=True, slots=True)
class _Record:
    """It holds no credentials. `paths` has each file's name in the two collections."""

    job: str
    source: str
    destination: str
    paths: list[tuple[str, str]]
    submission: str
    task: str | None = None
    format: int = _FORMAT


@dataclass(frozen=True, slots=True)
class Report:
    """`state` is `delivered`, `active` or `failed`."""

    directory: str
    state: str
    job: str = ""
    task: str | None = None
    files: int = 0
    cause: str | None = None


def hand_off(collection: Collection, site: Site, area: Path, paths: Mapping[Request, str], run: Run) -> None:
    submission = tasks.new_submission(collection.service)
    directory = None
    try:
        directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=area))
        # Copies and not links, as a job that writes a checkpoint goes on to change its files.
        copies = {request: directory / str(number) for number, request in enumerate(paths)}
        sizes = {
            request: drafts.write(copy, run.watched(drafts.read(request.local)))
            for request, copy in copies.items()
        }
        job = run.settings.starter_ad("_CONDOR_JOB_AD").get("globaljobid", "")
        pairs = [(site.path(copies[request]), path) for request, path in paths.items()]
        record = _submit(
            collection.service, directory, _Record(job, site.collection, collection.id, pairs, submission)
        )
    except Exception as error:
        if directory:
            drafts.remove(directory)
        raise (explain(error).about(f"in {area}") if isinstance(error, OSError) else error) from None
    run.note(paths, GlobusTask=record.task or "", StagedIn=str(directory))
    for request in paths:
        run.settle(request, sizes.__getitem__)


def hand_offs(area: Path) -> list[Path]:
    """Those of this account. Another's record could name any file for it to send.

    A plugin that was killed before it wrote a record has failed its job, so those copies are deleted.
    """
    own = [path for path in sorted(area.glob(f"{_PREFIX}*")) if path.lstat().st_uid == os.geteuid()]
    for path in own:
        if not (path / _RECORD).exists() and time.time() - path.lstat().st_mtime > _ABANDONED_SECONDS:
            drafts.remove(path)
    return [path for path in own if (path / _RECORD).exists()]


def follow(service: Service, directory: Path, *, resubmit: bool = False) -> Report:
    """Look at the task once. The files are deleted only if Globus says that they have arrived."""
    report = Report(str(directory), "failed")
    try:
        record = _load(directory)
        report = replace(report, job=record.job, task=record.task, files=len(record.paths))
        if not (task_id := record.task):
            if resubmit:
                return replace(report, state="active", task=_submit(service, directory, record).task)
            return replace(report, cause="the plugin has not recorded a task")
        task = service.call(lambda client: client.get_task(task_id)).data
        if task["status"] == "SUCCEEDED":
            drafts.remove(directory)
            return replace(report, state="delivered")
        error = tasks.trouble(service, task)
        if not error or error.cause.transient:
            return replace(report, state="active", cause=str(error) if error else None)
        if not resubmit:
            raise error
        if task["status"] != "FAILED":
            service.call(lambda client: client.cancel_task(task_id))
        again = replace(record, submission=tasks.new_submission(service), task=None)
        return replace(report, state="active", task=_submit(service, directory, again).task)
    except (TransferError, OSError) as error:
        return replace(report, cause=service.run.without_secrets(str(error)))


def _submit(service: Service, directory: Path, record: _Record) -> _Record:
    _save(directory, record)
    items = [(source, destination, False) for source, destination in record.paths]
    record = replace(
        record, task=tasks.submit(service, record.submission, (record.source, record.destination), items)
    )
    _save(directory, record)
    return record


def _save(directory: Path, record: _Record) -> None:
    with drafts.drafted(directory / _RECORD) as draft:
        draft.write_text(json.dumps(asdict(record)))


def _load(directory: Path) -> _Record:
    try:
        record = _Record(**json.loads((directory / _RECORD).read_bytes()))
        if record.format == _FORMAT:
            return record
    except ValueError, TypeError:
        pass
    raise TransferError(Cause.PARAMETER, f"{_RECORD} is damaged, or is not in format {_FORMAT}")
