"""The testbed's Python libraries as wheels again, so that pip can install the project with no network."""

import importlib.metadata
import tomllib
import zipfile

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.manual import ROOT


def write_wheels(directory):
    """For all that pyproject.toml asks for, with its extras."""
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = [name for names in pyproject["project"]["optional-dependencies"].values() for name in names]
    wanted = [*pyproject["build-system"]["requires"], *pyproject["project"]["dependencies"], *extras]
    seen = set()
    while wanted:
        requirement = Requirement(wanted.pop())
        name = canonicalize_name(requirement.name).replace("-", "_")
        if name not in seen and (not requirement.marker or requirement.marker.evaluate({"extra": ""})):
            seen.add(name)
            distribution = importlib.metadata.distribution(name)
            wanted += distribution.requires or []
            _pack(distribution, directory / f"{name}-{distribution.version}-py3-none-any.whl")


def _pack(distribution, path):
    with zipfile.ZipFile(path, "w") as wheel:
        for file in distribution.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                wheel.write(file.locate(), str(file))
