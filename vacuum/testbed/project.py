"""The copy of this project that goes into the testbed: a checkout, or an installed wheel."""

import importlib.metadata
import tomllib
import zipfile
from pathlib import Path

_PARENT = Path(__file__).resolve().parents[2]
CHECKOUT = _PARENT if (_PARENT / "config.d").is_dir() else None
_DISTRIBUTION = "htcondor-vacuum"


def python_requirements(*, test_tools: bool) -> list[str]:
    if CHECKOUT is None:
        return importlib.metadata.requires(_DISTRIBUTION) or []
    pyproject = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    requirements: list[str] = pyproject["project"]["dependencies"] + pyproject["build-system"]["requires"]
    if test_tools:
        for group in (pyproject["project"].get("optional-dependencies", {}), pyproject["dependency-groups"]):
            requirements += [name for names in group.values() for name in names]
    return requirements


def python_pins() -> str:
    return (CHECKOUT / "constraints.txt").read_text() if CHECKOUT else ""


def listed_packages(pattern: str = "tests/packages/*.txt") -> list[str]:
    """The Debian packages that only the tests and benchmarks need."""
    lists = sorted(CHECKOUT.glob(pattern)) if CHECKOUT else []
    lines = [line for path in lists for line in path.read_text().splitlines()]
    return [name for line in lines for name in line.partition("#")[0].split()]


def installable(cache: Path) -> Path:
    """Something that pip can install: the checkout, or the installed files packed into a wheel again."""
    if CHECKOUT:
        return CHECKOUT
    distribution = importlib.metadata.distribution(_DISTRIBUTION)
    wheel = cache / f"htcondor_vacuum-{distribution.version}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for file in distribution.files or []:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                archive.write(file.locate(), str(file))
    return wheel
