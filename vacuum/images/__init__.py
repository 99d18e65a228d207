"""Guests' images, and the node's cache of them. A supervisor imports no more than this file."""

import fcntl
import os
from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError
from vacuum.machine.sandbox import Image, Sandbox
from vacuum.machine.spec import Machine
lazy from vacuum.images.sources import fetch_image

__all__ = ["Image", "hold", "obtain", "on_node"]


def obtain(machine: Machine, sandbox: Sandbox) -> Image:
    """The machine's `root_image` as a local file, checked against its pinned digest and its signer.

    Call this in `Runtime.prepare`; later calls cost nothing. The supervisor holds the image against
    eviction. Raises ExperimentError if the image is at fault, and VacuumError or OSError if the node is.
    """
    if (image := sandbox.image()) is None:
        sandbox.save_image(image := fetch_image(machine, sandbox))
    return image


def hold(image: Image) -> None:
    """Keep a cached image from eviction until this process ends."""
    if image.is_cached:
        try:
            fcntl.flock(os.open(image.path, os.O_RDONLY), fcntl.LOCK_SH)
            os.utime(image.path)  # Marks it as used, and shows that it was not evicted meanwhile.
        except FileNotFoundError:
            raise VacuumError("the image was evicted at once; raise image_cache_gb") from None


def on_node(name: str) -> str:
    """Experiments write their own repositories, where a link could make the node's files a guest's image."""
    if not name.startswith("/cvmfs/"):
        return name
    if not (path := Path(name).resolve()).is_relative_to(Path("/cvmfs").resolve()):
        raise ExperimentError(f"the image {name} is a link that leads out of /cvmfs")
    return str(path)
