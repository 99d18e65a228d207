"""Each cluster's directory. Commands write what is wanted there, and the reconciler what it has seen."""

import contextlib
import fcntl
import re
import shutil
from collections.abc import Iterator
from enum import StrEnum, auto
from pathlib import Path

import msgspec

from vacuum import site
from vacuum.clusters.definition import NAME, Definition
from vacuum.config.values import did_you_mean
from vacuum.environments.request import Environment
from vacuum.errors import VacuumError
from vacuum.files import write_atomically

FORMAT = 1

CLUSTER_PORTS = range(21000, 25000, 20)
"""Each cluster has 20: two for its head, and the rest for its members' managers and drivers."""
WORKER_PORTS = (25000, 28999)
_TYPE_PATTERN = "^cluster-{}-[0-9a-f]{{6}}-(head|worker)$"


class Cluster(msgspec.Struct, frozen=True):
    definition: Definition
    id: str
    """Tells it from an earlier cluster of the same name, whose back-off it must not inherit."""
    port: int
    expires: int
    environment: Environment
    format: int = FORMAT

    def type_name(self, part: str) -> str:
        return f"cluster-{self.definition.name}-{self.id}-{part}"

    @property
    def client_ports(self) -> range:
        return range(self.port + 2, self.port + CLUSTER_PORTS.step)


class Stage(StrEnum):
    WAITING = auto()
    """For a slot for its head."""
    STARTING = auto()
    RUNNING = auto()
    ENDING = auto()


class Status(msgspec.Struct, frozen=True):
    """Losing this loses nothing: it is worked out again from the queue."""

    stage: Stage = Stage.WAITING
    head_job: str = ""
    address: str = ""
    format: int = FORMAT


class _Versioned(msgspec.Struct):
    format: int


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.name
        self.private = path / "private"
        self.members = path / "members"
        self.deletion = path / "deleting"

    @property
    def type_pattern(self) -> str:
        """Matches its machine types even if its record is damaged."""
        return _TYPE_PATTERN.format(self.name)

    def cluster(self) -> Cluster:
        path = self.path / "cluster.json"
        try:
            content = path.read_bytes()
            if (found := msgspec.json.decode(content, type=_Versioned).format) != FORMAT:
                raise VacuumError(f"{path} has format {found}, and this release reads {FORMAT}")
            return msgspec.json.decode(content, type=Cluster)
        except (msgspec.DecodeError, OSError) as error:
            raise VacuumError(f"cannot read {path}: {error}") from error

    def save(self, cluster: Cluster) -> None:
        write_atomically(self.path / "cluster.json", msgspec.json.encode(cluster), mode=0o644, durable=True)

    def status(self) -> Status:
        try:
            return msgspec.json.decode((self.path / "status.json").read_bytes(), type=Status)
        except FileNotFoundError, msgspec.DecodeError:
            return Status()

    def save_status(self, status: Status) -> None:
        write_atomically(self.path / "status.json", msgspec.json.encode(status), mode=0o644)

    def remove(self) -> None:
        with locked():
            shutil.rmtree(self.path.rename(self.path.with_name(f".{self.name}")))


def is_cluster_type(name: str) -> bool:
    return bool(re.match(_TYPE_PATTERN.format(NAME), name))


def folders() -> list[Folder]:
    return [Folder(path) for path in sorted(site.CLUSTER_DIR.glob("*/")) if re.fullmatch(NAME, path.name)]


def folder_named(name: str) -> Folder:
    known = {folder.name: folder for folder in folders()}
    if name.lower() not in known:
        raise VacuumError(f"no cluster is named {name!r}{did_you_mean(name, known)}")
    return known[name.lower()]


@contextlib.contextmanager
def locked() -> Iterator[None]:
    """Directories are made and removed under hidden names. Any that is there now was left by a crash."""
    if not site.CLUSTER_DIR.is_dir():
        raise VacuumError(f"{site.CLUSTER_DIR} is missing; run `vacuum install` first")
    with (site.CLUSTER_DIR / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for leftover in site.CLUSTER_DIR.glob(".*/"):
            shutil.rmtree(leftover)
        yield
