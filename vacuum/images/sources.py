"""Where an image comes from: a URL, a file on the submit host, or a file on the node."""

import os
import time
from pathlib import Path

from transfer_plugins.urls import is_web_url, without_secrets
from vacuum import site
from vacuum.errors import VacuumError
from vacuum.files import user_cache
from vacuum.images import hold, on_node
from vacuum.images.cache import Cache, Record
from vacuum.images.contents import BadImageError, Contents, examine
from vacuum.machine import chirp
from vacuum.machine.blame import ExperimentError
from vacuum.machine.sandbox import Image, Sandbox, is_account
from vacuum.machine.spec import Machine
from vacuum.transfers import is_plugin_url
lazy from vacuum.images.download import download
lazy from vacuum.images.signature import verify
lazy from vacuum.transfers.fetch import cached_image
lazy from vacuum.web import refuse_local


def fetch_image(machine: Machine, sandbox: Sandbox) -> Image:
    machinetype = machine.machinetype
    name, pin = machinetype.root_image or "", (machinetype.root_image_sha256 or "").lower()
    shown = without_secrets(name)
    cache = Cache(_cache_directory(sandbox), machine.settings.image_cache_gb)
    try:
        if is_web_url(name):
            copied: Contents | None = _from_web(name, pin, cache, machinetype.vacuum_pipe_url)
        elif is_plugin_url(name):
            copied = cached_image(name, pin, cache, sandbox)
        else:
            copied = None if name.startswith("/cvmfs/") else _from_submit_host(name, cache)
            name = name if copied else on_node(name)
        contents = copied or _in_place(Path(name), cache)
        path = cache.blobs / contents.sha256 if copied else Path(name).absolute()
        hold(image := Image(str(path), contents.sha256, contents.kind, is_cached=bool(copied)))
        if pin and pin != contents.sha256:
            raise BadImageError(f"has the wrong SHA-256: {contents.sha256[:16]}..., not {pin[:16]}...")
        if machinetype.image_signing_dn:
            verify(path, contents, machinetype.image_signing_dn)
    except BadImageError as error:
        raise ExperimentError(f"the image {shown} {error}") from error
    return image


def _cache_directory(sandbox: Sandbox) -> Path:
    """Other accounts' jobs may run as a shared slot user, so they keep nothing beyond the job."""
    if is_account() and os.access(site.IMAGE_DIR, os.W_OK):
        return site.IMAGE_DIR
    if is_account() or (sandbox.job_directory / ".job.ad").exists() or not os.access(Path.home(), os.W_OK):
        return sandbox.root / "images"
    return user_cache() / "images"


def _from_web(url: str, pin: str, cache: Cache, pipe_url: str | None) -> Contents:
    asked = time.time()
    with cache.source(url) as source:
        cached = source.cached()
        # Another machine may have asked the server while this one waited.
        if cached and (cached.contents.sha256 == pin or asked <= cached.checked <= time.time()):
            return cached.contents
        refuse_local(url, pipe_url)
        return download(url, source, cached).contents


def _from_submit_host(path: str, cache: Cache) -> Contents | None:
    """None if the submit host has no such file, which is then looked for on the node.

    HTCondor's file transfer would send the image with every machine. This way each node gets it once.
    """
    try:
        with chirp.connect() as starter:
            size, changed = starter.size_and_time(path)
    except OSError as error:
        if chirp.config_file() and not os.path.lexists(path):
            message = f"the image {path} is not on this node, and on the submit host {error}"
            raise VacuumError(message) from error
        return None
    version = f"{size} {changed}"
    with cache.source(f"submit:{path}") as source:
        if (cached := source.cached()) and cached.validators == {"stat": version}:
            return cached.contents
        if source.partial()[1] != version:
            source.begin(version)
        try:
            with chirp.connect() as starter:
                source.append(starter.stream(path, source.partial()[0]), size)
                is_unchanged = starter.size_and_time(path) == (source.partial()[0], changed)
        except OSError as error:
            raise VacuumError(f"cannot copy the image {path} from the submit host: {error}") from error
        if not is_unchanged:
            source.discard()
            raise VacuumError(f"the image {path} changed on the submit host while it was copied")
        return source.finish({"stat": version}, time.time()).contents


def _in_place(path: Path, cache: Cache) -> Contents:
    """Only the digest is cached."""
    with cache.source(f"node:{path.absolute()}") as source:
        try:
            status = path.stat()
            validators = {"stat": f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"}
            if (record := source.record()) and record.validators == validators:
                return record.contents
            contents = examine(path)
        except OSError as error:
            raise VacuumError(f"cannot read the image {path}: {error.strerror}") from error
        return source.save(Record(contents, validators)).contents
