"""Group a job's files by collection, and choose how each group travels."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Sequence

from transfer_plugins.engine import Run
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.globus import https, staging, tasks
from transfer_plugins.globus.collection import UUID, Collection
from transfer_plugins.globus.service import Service
from transfer_plugins.globus.site import Site
from transfer_plugins.urls import Request, clean_path

_FORMS = {
    "globus": (rf"()({UUID})(/.*)?", "globus://COLLECTION-ID/path"),
    "globusonline": (r"([^:/]+):([^:/]+):(.*)", "globusonline://user:endpoint:/path"),
}


def move_all(requests: Sequence[Request], run: Run) -> None:
    groups: defaultdict[tuple[str | None, str, str], dict[Request, str]] = defaultdict(dict)
    for request in requests:
        pattern, form = _FORMS[request.scheme]
        try:
            if not (found := re.fullmatch(pattern, request.rest, re.DOTALL)):
                raise TransferError(Cause.PARAMETER, f"the URL must have the form {form}")
            groups[request.credential, found[1], found[2]][request] = clean_path(found[3] or "/")
        except TransferError as error:
            run.fail([request], error)
    for (credential, owner, name), paths in groups.items():
        try:
            with contextlib.closing(Service(run, credential)) as service:
                _move(Collection.named(service, owner, name), paths, run)
        except Exception as error:
            run.fail(paths, error)


def _move(collection: Collection, paths: dict[Request, str], run: Run) -> None:
    """HTCondor never mixes uploads and downloads in one call."""
    upload = next(iter(paths)).upload
    site = Site.of(run.settings)
    covering = site if site and all(site.covers(request.local) for request in paths) else None
    if upload and site and site.staging and run.settings.flag("HAND_OFF"):
        staging.hand_off(collection, site, site.staging, paths, run)
    elif upload and covering:
        tasks.upload(collection, covering, paths, run)
    elif upload:
        https.upload(collection, paths, run)
    elif covering:
        tasks.download(collection, covering, collection.look_up(paths), run)
    else:
        https.download(collection, collection.look_up(paths), run)
