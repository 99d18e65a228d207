"""How a cluster is doing, and in which layer its trouble lies."""

import time
from collections import Counter
from enum import StrEnum

from msgspec import Struct

from vacuum.clusters.machinetypes import machinetypes
from vacuum.clusters.store import Folder, Stage, Status
from vacuum.config.schema import MachineType, Settings
from vacuum.glidein.order import ENVIRONMENT_FAULT, MIDDLEWARE_FAULT
from vacuum.pressure.machines import Phase
from vacuum.pressure.schedd import Queue
from vacuum.pressure.state import State
from vacuum.status.why import explain
from vacuum.targets import REMOTE_FAULT

_NO_TROUBLE = ("nothing", "limit", "proving", "backoff")


class Layer(StrEnum):
    SUBMISSION = "submission"
    REMOTE_QUEUE = "remote queue"
    NODE = "node"
    ENVIRONMENT = "environment"
    MIDDLEWARE = "middleware"


_LAYERS = {
    ENVIRONMENT_FAULT: Layer.ENVIRONMENT,
    MIDDLEWARE_FAULT: Layer.MIDDLEWARE,
    REMOTE_FAULT: Layer.REMOTE_QUEUE,
    "Held:": Layer.SUBMISSION,
}


class Trouble(Struct, frozen=True):
    part: str
    layer: Layer
    cause: str
    retry_at: float | None = None


class Summary(Struct, frozen=True):
    name: str
    middleware: str
    stage: Stage
    size: int
    running: int
    waiting: int
    expires: int


class Report(Struct, frozen=True):
    cluster: Summary
    address: str
    members: tuple[str, ...]
    packages: dict[str, str]
    machinetypes: dict[str, str]
    flock_token: str | None
    trouble: Trouble | None
    messages: list[tuple[int, str, str]]
    """The latest shutdown messages: time, part and text."""


def summarise(folder: Folder, queue: Queue) -> Summary:
    cluster = folder.cluster()
    phases = Counter(machine.phase for machine in queue.machines(cluster.type_name("worker")))
    return Summary(
        name=folder.name,
        middleware=cluster.definition.middleware,
        stage=Stage.ENDING if folder.deletion.exists() else folder.status().stage,
        size=cluster.definition.size,
        running=phases[Phase.RUNNING],
        waiting=phases[Phase.GATED] + phases[Phase.ROUTED],
        expires=cluster.expires,
    )


def report(folder: Folder, state: State) -> Report:
    cluster, status, summary = folder.cluster(), folder.status(), summarise(folder, Queue())
    types = machinetypes(folder, cluster, status, Settings())
    known = {part: state.types[each.name] for part, each in types.items() if each.name in state.types}
    trouble = None
    if summary.stage in (Stage.WAITING, Stage.STARTING):
        trouble = _trouble("head", types["head"], state) or _silence(status, folder)
    elif summary.stage is Stage.RUNNING and summary.size:
        trouble = _trouble("worker", types["worker"], state)
    return Report(
        cluster=summary,
        address=status.address,
        members=cluster.definition.members,
        packages={package.name: package.version for package in cluster.environment.lock or ()},
        machinetypes={part: each.name for part, each in types.items()},
        flock_token=str(folder.private / "flock.token") if cluster.definition.flocking else None,
        trouble=trouble,
        messages=sorted((when, part, text) for part, each in known.items() for when, text in each.messages),
    )


def layer_of(message: str) -> Layer:
    text = message.partition(" ")[2]
    return next((layer for start, layer in _LAYERS.items() if text.startswith(start)), Layer.NODE)


def _trouble(part: str, machinetype: MachineType, state: State) -> Trouble | None:
    """A failure stands until a machine that started after it has proved itself."""
    now, known = time.time(), state.types.get(machinetype.name)
    if known and not state.is_stale(now):
        failures = [(when, text) for when, text in known.messages if int(text[:3]) >= 400]
        if failures and failures[-1][0] > known.memory.evidence.worked_at:
            cause = failures[-1][1]
            return Trouble(part, layer_of(cause), cause, known.next_probe)
    why = explain(machinetype, state, now)
    layer = Layer.REMOTE_QUEUE if why.cause in ("target", "remote-queue") else Layer.SUBMISSION
    return None if why.cause in _NO_TROUBLE else Trouble(part, layer, why.detail)


def _silence(status: Status, folder: Folder) -> Trouble | None:
    if status.stage is not Stage.STARTING or time.time() - (folder.path / "status.json").stat().st_mtime < 60:
        return None
    cause = f"nothing answers at {status.address}: the head is still installing, or a firewall is in the way"
    return Trouble("head", Layer.MIDDLEWARE, cause)
