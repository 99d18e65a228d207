"""Templates, images and trees whose URLs belong to the plugins."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from transfer_plugins import drafts
from transfer_plugins.failures import Cause, TransferError
from transfer_plugins.listing import Entry
from transfer_plugins.parrot.grow import Grow
from transfer_plugins.transfer import download
from transfer_plugins.urls import split_server, without_secrets
from vacuum.errors import VacuumError
from vacuum.files import read_bounded
from vacuum.images.cache import Cache, NoRoomError
from vacuum.images.contents import BadImageError, Contents
from vacuum.machine.blame import ExperimentError
from vacuum.machine.sandbox import Sandbox
from vacuum.programs import SEARCH_PATH
from vacuum.transfers.trees import plugin_settings

CLIENT_FILE = Path("/etc/vacuum-globus.json")
"""The site's client identity at Globus, if it has one."""

_GROW = "parrot://grow/"
_FRESH_SECONDS = 3600
_NODE_FAULTS = (
    Cause.NO_SPACE,
    Cause.QUOTA,
    Cause.NO_RESOLVER,
    Cause.NO_PROXY,
    Cause.NOT_MOUNTED,
    Cause.UNAUTHENTICATED,
    Cause.PARAMETER,
)


def fetch(url: str, destination: Path, settings: Mapping[str, str]) -> None:
    defaults = {"PATH": SEARCH_PATH}
    if os.access(CLIENT_FILE, os.R_OK):
        defaults["GLOBUS_CLIENT_FILE"] = str(CLIENT_FILE)
    with _blamed():
        download(url, destination, defaults | dict(settings))


def check_tree(url: str, settings: Mapping[str, str]) -> None:
    if _entry(url, settings).children is None:
        raise ExperimentError(f"the software tree {without_secrets(url)} is a file, not a directory")


def read_document(url: str, limit: int, seconds: float) -> bytes:
    """One attempt, as the caller has the last good copy and will ask again."""
    limits = {"DEADLINE_SECONDS": str(seconds), "ATTEMPTS": "1", "CACHE_MB": "0", "MOST_BYTES": str(limit)}
    settings = {f"{plugin}_{name}": limits[name] for plugin in ("PARROT", "GLOBUS") for name in limits}
    with tempfile.TemporaryDirectory() as directory:
        fetch(url, document := Path(directory, "document"), plugin_settings(None) | settings)
        try:
            return read_bounded(document, limit)
        except VacuumError as error:
            raise VacuumError(str(error).replace(str(document), without_secrets(url))) from error


def cached_image(url: str, pin: str, cache: Cache, sandbox: Sandbox) -> Contents:
    """An index tells whether an image has changed. Any other image is fetched again after an hour."""
    settings = plugin_settings(sandbox) | {"PARROT_CACHE_MB": "0"}  # Images have a cache of their own.
    arrival = sandbox.root / "arriving-image"
    with cache.source(url) as source:
        cached = source.cached()
        if cached and cached.contents.sha256 == pin:
            return cached.contents
        try:
            sha1 = _entry(url, settings).sha1 if url.startswith(_GROW) else None
            validators = {"sha1": sha1} if sha1 else {}
            is_fresh = cached and not pin and 0 <= time.time() - cached.checked < _FRESH_SECONDS
            if cached and (sha1 or is_fresh) and cached.validators == validators:
                return cached.contents
            fetch(url, arrival, settings)
            if arrival.is_dir():
                raise ExperimentError(f"the image {without_secrets(url)} is a directory")
            source.begin("")
            source.append(drafts.read(arrival), arrival.stat().st_size)
            return source.finish(validators, time.time()).contents
        except NoRoomError:
            raise
        except VacuumError, BadImageError:
            if cached:  # It serves through an outage.
                return cached.contents
            raise
        finally:
            drafts.remove(arrival)


def _entry(url: str, settings: Mapping[str, str]) -> Entry:
    with _blamed(f"cannot read {without_secrets(url)}: "):
        return Grow.of(settings).find(*split_server(url.removeprefix(_GROW)))[1]


@contextlib.contextmanager
def _blamed(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except TransferError as error:
        is_the_node = error.cause in _NODE_FAULTS
        raise (VacuumError if is_the_node else ExperimentError)(f"{prefix}{error}") from error
