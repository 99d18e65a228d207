"""A program and its libraries as one file, for a job to bring to a node that has only Python."""

import importlib.metadata
import sys
import zipfile
from pathlib import Path

from packaging.requirements import Requirement

from transfer_plugins.drafts import drafted

PROGRAMS = {
    "parrot_plugin": ("transfer_plugins.parrot", ["urllib3"]),
    "globus_plugin": ("transfer_plugins.globus", ["urllib3", "globus-sdk"]),
    "parrot_exec": ("transfer_plugins.trees.command", ["urllib3", "mfusepy"]),
}
"""Each one's module, and the libraries that it imports."""

_IN_PLACE = "from {module} import main\nraise SystemExit(main())\n"
# Native code cannot be loaded from an archive.
_UNPACKING = """import sys, tempfile, zipfile
with tempfile.TemporaryDirectory() as directory, zipfile.ZipFile(sys.path[0]) as archive:
    archive.extractall(directory)
    sys.path[0], sys.dont_write_bytecode = directory, True
    from {module} import main
    raise SystemExit(main())
"""


def pack(program: str, destination: Path) -> None:
    module, libraries = PROGRAMS[program]
    package = Path(__file__).parent
    files = {str(path.relative_to(package.parent)): path for path in package.rglob("*.py")}
    for library in libraries:
        files |= {
            str(file): Path(file.locate())
            for each in distributions(library)
            for file in installed_files(each)
        }
    starter = _UNPACKING if any(name.endswith(".so") for name in files) else _IN_PLACE
    with drafted(destination) as draft, draft.open("wb") as stream:
        stream.write(f"#!/usr/bin/env python3.{sys.version_info.minor}\n".encode())
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr("__main__.py", starter.format(module=module))
            for name, path in files.items():
                archive.write(path, name)
        draft.chmod(0o755)


def distributions(name: str, extra: str = "") -> list[importlib.metadata.Distribution]:
    """A library and all that it requires. Only what the extra adds may be missing."""
    found, pending = {}, [(name, extra, True)]
    while pending:
        name, extra, is_needed = pending.pop()
        if not (distribution := next(iter(importlib.metadata.distributions(name=name)), None)):
            if is_needed:
                raise FileNotFoundError(f"the Python library {name} is not installed")
        elif (distribution.name, extra) not in found:
            found[distribution.name, extra] = distribution
            for wanted in map(Requirement, distribution.requires or []):
                if not wanted.marker or wanted.marker.evaluate({"extra": extra}):
                    is_needed = not wanted.marker or wanted.marker.evaluate({"extra": ""})
                    pending += [(wanted.name, each, is_needed) for each in wanted.extras or [""]]
    return list(found.values())


def installed_files(distribution: importlib.metadata.Distribution) -> list[importlib.metadata.PackagePath]:
    """Without its commands, which lie outside the library directory."""
    return [file for file in distribution.files or [] if file.parts[0] != ".." and file.suffix != ".pyc"]
