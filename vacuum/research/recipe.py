"""The TOML file that describes an image."""

import re
import tomllib
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from vacuum.config.schema import Line
from vacuum.errors import VacuumError
from vacuum.files import read_bounded

_MAX_BYTES = 2**20
_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]+(=[\w.+:~-]+)?")


class Recipe(Struct, frozen=True, forbid_unknown_fields=True):
    suite: str = "stable"
    mirrors: tuple[Line, ...] = ()
    packages: tuple[str, ...] = ()
    files: dict[str, Line] = {}
    run: tuple[str, ...] = ()
    size_gb: Annotated[float, Meta(ge=1, le=2000)] = 10


def read_recipe(path: Path) -> Recipe:
    """The sources of its files come back as absolute paths."""
    try:
        recipe = msgspec.convert(tomllib.loads(read_bounded(path, _MAX_BYTES).decode("utf-8-sig")), Recipe)
    except UnicodeDecodeError as error:
        raise VacuumError(f"{path} is not UTF-8 text") from error
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise VacuumError(f"{path}: {error}") from error
    if not re.fullmatch("[a-z][a-z0-9-]*", recipe.suite):
        raise VacuumError(f"{path}: suite {recipe.suite!r} is not a Debian release, such as 'trixie'")
    for package in recipe.packages:
        if not _PACKAGE.fullmatch(package):
            raise VacuumError(f"{path}: {package!r} is not the name of a Debian package")
    files = {target: path.parent / Path(source).expanduser() for target, source in recipe.files.items()}
    for target, source in files.items():
        if not target.startswith("/") or ".." in Path(target).parts:
            raise VacuumError(f"{path}: {target!r} in [files] must be an absolute path in the image")
        if not source.exists():
            raise VacuumError(f"{path}: there is no file {source}")
    return msgspec.structs.replace(
        recipe, files={target: str(source.resolve()) for target, source in files.items()}
    )
