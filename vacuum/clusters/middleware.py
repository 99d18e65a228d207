"""What each middleware's module provides for the submit host. It also has the guests' `lead` and `work`."""

import importlib
import secrets
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, cast

from msgspec import Struct

from vacuum.environments.request import Request, package_name


class Credentials(Struct, frozen=True):
    head: bytes
    worker: bytes
    members: dict[str, bytes]
    flock: bytes | None = None


class Client(Struct, frozen=True):
    """One member's access to a running cluster."""

    cluster: str
    address: str
    ports: range
    secret: bytes
    directory: Path
    """Private, and gone when the shell ends."""

    def add_arguments(self, program: str, *arguments: str | Path) -> None:
        """Have the shell call this program with these arguments before the member's own."""
        path = self.directory / "bin" / program
        words = shlex.join([program, *map(str, arguments)])
        path.write_text(f'#!/bin/sh\nPATH=$VACUUM_CLUSTER_PATH exec {words} "$@"\n')
        path.chmod(0o700)


class Middleware(Protocol):
    PACKAGES: tuple[str, ...]
    """With none, its tools are the host's own, and the environment is only for the members' jobs."""
    USAGE: str

    def credentials(self, cluster: str, members: Sequence[str]) -> Credentials: ...

    def connect(self, client: Client) -> dict[str, str]:
        """Set the client's directory up, and return the variables for its shell."""


def middleware_named(name: str) -> Middleware:
    return cast(Middleware, importlib.import_module(f"vacuum.clusters.{name}"))


def with_packages(request: Request, packages: Sequence[str]) -> Request:
    """A package that the request names itself keeps the request's version."""
    named = set(map(package_name, request.packages))
    added = [spec for spec in packages if package_name(spec) not in named]
    return Request(request.os, request.image, (*request.packages, *added), request.channel)


def one_password(cluster: str, members: Sequence[str]) -> Credentials:
    """For middleware that knows nothing but a secret that all parties share."""
    password = secrets.token_hex(32).encode()
    return Credentials(password, password, dict.fromkeys(members, password))
