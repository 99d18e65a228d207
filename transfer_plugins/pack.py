"""A program and its libraries as one file, for a job to bring to a node that has only Python."""

import importlib.metadata
import re
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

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
        files.update(_files_of(library))
    starter = _UNPACKING if any(name.endswith(".so") for name in files) else _IN_PLACE
    with drafted(destination) as draft, draft.open("wb") as stream:
        stream.write(f"#!/usr/bin/env python3.{sys.version_info.minor}\n".encode())
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            archive.writestr("__main__.py", starter.format(module=module))
            for name, path in files.items():
                archive.write(path, name)
        draft.chmod(0o755)


def _files_of(library: str) -> Iterator[tuple[str, Path]]:
    try:
        distribution = importlib.metadata.distribution(library)
    except importlib.metadata.PackageNotFoundError:
        return  # It is needed only on another Python or platform.
    for file in distribution.files or ():
        if file.parts[0] != ".." and file.suffix != ".pyc":
            yield str(file), Path(file.locate())
    for requirement in distribution.requires or ():
        if not re.search(r"\bextra\s*==", requirement):
            yield from _files_of(re.split(r"[^\w.-]", requirement)[0])
