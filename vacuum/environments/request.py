"""What an environment is asked to be, and the exact packages that were chosen for it."""

import re
from typing import Literal

from msgspec import Struct

from transfer_plugins.urls import without_secrets
from vacuum.errors import VacuumError

DEFAULT_CHANNEL = "conda-forge"
LOCK_FORMAT = 1

_VERSION_PART = re.compile(r"[<>=!~|].*|[0-9*]+(\.[\w*]+)*")


class Unsatisfiable(VacuumError):
    """The request itself is at fault, so no other node would do better."""

    def __init__(self, message: str, key: str = "packages") -> None:
        super().__init__(message)
        self.key = key


class Request(Struct, frozen=True):
    os: str | None = None
    image: str | None = None
    packages: tuple[str, ...] = ()
    channel: str = DEFAULT_CHANNEL


class Package(Struct, frozen=True):
    """As much of a channel's record as installing needs."""

    name: str
    version: str
    build: str
    subdir: str
    url: str
    sha256: str
    depends: tuple[str, ...] = ()
    noarch: Literal["python", "generic"] | None = None
    python_site_packages_path: str | None = None


class Environment(Struct, frozen=True):
    """With a `lock`, every node gets the versions in it. Without, any version that fits will do."""

    request: Request = Request()
    lock: tuple[Package, ...] | None = None
    format: int = LOCK_FORMAT


def public_url(url: str) -> str:
    """Without a login, or the token that conda's servers take in the path."""
    return re.sub(r"\A(https?://.+?)/t/[^/]+", r"\1", without_secrets(url))


def split_packages(text: str) -> tuple[str, ...]:
    """`python >= 3.12, <3.15, numpy 2.*` is two packages: a word that is only a version joins the last."""
    specs: list[str] = []
    for word in re.findall(r"[^\s,\"']+", text):
        if specs and specs[-1][-1] in "<>=~|":
            specs[-1] += word
        elif specs and _VERSION_PART.fullmatch(word):
            is_bare = package_name(specs[-1]) == specs[-1].lower()
            specs[-1] += (
                ("=" if word[0].isalnum() or word[0] == "*" else "") + word if is_bare else f",{word}"
            )
        else:
            specs.append(word)
    return tuple(specs)


def package_name(spec: str) -> str:
    return re.split(r"[^\w.-]", spec, maxsplit=1)[0].lower()


def needed_by(names: set[str], lock: tuple[Package, ...]) -> tuple[Package, ...]:
    """These packages and all that they depend on."""
    by_name, found, todo = {package.name: package for package in lock}, set[str](), list(names)
    while todo:
        if (name := todo.pop()) in by_name and name not in found:
            found.add(name)
            todo += map(package_name, by_name[name].depends)
    return tuple(by_name[name] for name in sorted(found))
