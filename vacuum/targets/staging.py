"""The files that a type's jobs take to a target, and the outputs that come back."""

import re
import shutil
import time
from collections.abc import Collection
from pathlib import Path

from vacuum.files import write_atomically
from vacuum.targets.access import START_SCRIPT

OUTPUT_PREFIX = "output."

_OUTPUT_SECONDS = 86400


def stage(directory: Path, spec_file: Path) -> None:
    """The spec holds keys, so no other account can enter the directory."""
    for each in (directory.parent, directory):
        each.mkdir(mode=0o700, parents=True, exist_ok=True)
    for source, mode in ((START_SCRIPT, 0o700), (spec_file, 0o600)):
        path, content = directory / source.name, source.read_bytes()
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content, mode=mode)


def sweep(root: Path, types: Collection[str], machine_ids: Collection[str]) -> None:
    """Delete the keys of types that no longer go there, and the old outputs of machines that were removed."""
    for directory in root.glob("*"):
        if directory.name not in types:
            shutil.rmtree(directory, ignore_errors=True)
        for output in directory.glob(f"{OUTPUT_PREFIX}*"):
            ours = re.fullmatch(r"([0-9]+)\.(.+)", output.name.removeprefix(OUTPUT_PREFIX))
            if ours and ours[2] not in machine_ids and time.time() - int(ours[1]) > _OUTPUT_SECONDS:
                output.unlink(missing_ok=True)
