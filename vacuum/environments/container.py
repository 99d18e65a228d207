"""Container images for nodes whose operating system does not fit."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

from vacuum.environments import cache
from vacuum.environments.native import parse_os
from vacuum.environments.request import Unsatisfiable
from vacuum.errors import VacuumError
from vacuum.programs import SEARCH_PATH, find_program

_OFFICIAL_IMAGES = {name: name for name in ("almalinux", "debian", "fedora", "ubuntu")} | {
    "el": "almalinux",
    "rocky": "rockylinux/rockylinux",
}
_TRANSPORT = re.compile(r"(docker|oras)://|(docker|oci)-archive:/")


def check_image(image: str) -> None:
    if not (image.startswith("/") or _TRANSPORT.match(image)):
        raise Unsatisfiable(
            f"image must be an absolute path or start with docker:// or oras://, not {image!r}", "image"
        )


def official_image(wanted_os: str) -> str | None:
    system, release = parse_os(wanted_os)
    name = _OFFICIAL_IMAGES.get(system)
    return name and f"docker://{name}:{release or 'latest'}"


def unpacked(image: str, cache_directory: Path, *, fetch: bool, refresh: bool) -> Path | None:
    """The image as a directory, which needs neither FUSE nor root. None if it would have to be fetched."""
    if local := re.fullmatch(r"(/.*)|(?:docker|oci)-archive:(/[^:]*).*", image):
        if not os.access(dated := Path(local[1] or local[2]), os.R_OK):
            raise VacuumError(f"cannot read the image {image}")
        if dated.is_dir():
            return dated
    else:  # A running command may be in the copy that there is, so a fresh one goes beside it.
        dated = cache.entry_for(cache_directory, image).with_suffix(".refreshed")
        if refresh and fetch:
            dated.parent.mkdir(parents=True, exist_ok=True)
            dated.touch()
    entry = cache.entry_for(cache_directory, [image, dated.stat().st_mtime_ns if dated.exists() else None])
    if not (fetch or cache.is_built(entry)):
        return None
    return cache.obtain(entry, lambda target: _unpack(image, target))


def enter(root: Path, shared: Iterable[Path]) -> list[str]:
    """The start of a command that runs in the image, with the caller's home, /tmp and directory."""
    command = [_apptainer(), "--silent", "exec", "--userns", "--no-eval"]
    for path in shared:
        quoted = str(path).replace('"', '""')
        command += ["--mount", f'type=bind,"source={quoted}","destination={quoted}"']
    return [*command, str(root)]


def _unpack(image: str, target: Path) -> None:
    with tempfile.TemporaryDirectory(dir=target.parent) as work:
        result = subprocess.run(
            [_apptainer(), "--silent", "build", "--disable-cache", "--fix-perms", "--sandbox", target, image],
            env=os.environ | {"PATH": SEARCH_PATH, "APPTAINER_TMPDIR": work},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
    if result.returncode:
        raise VacuumError(f"cannot unpack the image {image}: {' '.join(result.stderr.split())}")


def _apptainer() -> str:
    return shutil.which("apptainer") or find_program("apptainer", "apptainer")
