"""Machines as the queue shows them. Each is a gated source job and, once routed, its copy."""

from collections.abc import Iterable, Mapping
from enum import IntEnum, StrEnum, auto
from typing import Any

from msgspec import Struct

from vacuum.outcome import Outcome, outcome_of

type Ad = Mapping[str, Any]

ATTRIBUTES = """ClusterId ProcId JobStatus QDate EnteredCurrentStatus JobStartDate CompletionDate
    NumShadowStarts CpusProvisioned RoutedFromJobId Managed RemoteHost LastRemoteHost HoldReason VacateReason ExitCode
    ChirpShutdownCode ChirpShutdownMessage VacuumMachineType VacuumDigest VacuumCounted JobPrio""".split()


class Status(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5


class Phase(StrEnum):
    GATED = auto()
    ROUTED = auto()
    RUNNING = auto()
    ENDED = auto()
    STRANDED = auto()
    """Ended, but held, evicted or given up by the router, so that its jobs would stay in the queue."""


class QueuedMachine(Struct, frozen=True):
    id: str
    """The source job's."""
    machinetype: str
    phase: Phase
    digest: str
    since: int
    started: int | None = None
    outcome: Outcome | None = None
    node: str = ""
    """The startd's name."""
    processors: int = 1
    copy_id: str = ""
    priority: int = 0
    unacknowledged: bool = False
    """Completed, and staying in the queue until it is marked as counted."""


def machines_from(ads: Iterable[Ad]) -> list[QueuedMachine]:
    sources, copies = {}, {}
    for ad in ads:
        if (source_id := ad.get("RoutedFromJobId")) is None:
            sources[f"{ad['ClusterId']}.{ad['ProcId']}"] = ad
        elif ad["JobStatus"] != Status.REMOVED or ad.get("NumShadowStarts"):
            copies[source_id] = ad
    machines = (_machine(job_id, source, copies.get(job_id)) for job_id, source in sources.items())
    return [machine for machine in machines if machine]


def _machine(job_id: str, source: Ad, copy: Ad | None) -> QueuedMachine | None:
    job = copy or source  # The source lags behind its copy.
    statuses = {source["JobStatus"], job["JobStatus"]}
    has_run = bool(job.get("NumShadowStarts"))
    outcome = None
    if Status.COMPLETED in statuses:
        phase, outcome = Phase.ENDED, _reported(job) or Outcome(700, "Ended with no outcome")
    elif Status.REMOVED in statuses:
        if not has_run:
            return None
        phase, outcome = Phase.ENDED, _reported(job) or Outcome(100, "Removed")
    elif Status.HELD in statuses:
        reason = job.get("HoldReason") or source.get("HoldReason")
        phase, outcome = (
            Phase.STRANDED,
            _reported(job) or outcome_of(500 if has_run else 100, f"Held: {reason}"),
        )
    elif job["JobStatus"] != Status.IDLE:
        phase = Phase.RUNNING
    elif has_run:
        phase, outcome = (
            Phase.STRANDED,
            _reported(job) or outcome_of(700, f"Lost: {job.get('VacateReason', 'no cause given')}"),
        )
    elif not copy and source.get("Managed") == "Schedd":
        phase, outcome = Phase.STRANDED, Outcome(100, "Given up by the router")
    else:
        phase = Phase.ROUTED if copy else Phase.GATED
    since = job.get("CompletionDate") or job.get("EnteredCurrentStatus") or job["QDate"]
    return QueuedMachine(
        id=job_id,
        machinetype=source["VacuumMachineType"],
        phase=phase,
        digest=source.get("VacuumDigest", ""),
        since=since,
        started=job.get("JobStartDate") or (since if has_run or phase is Phase.RUNNING else None),
        outcome=outcome,
        node=(job.get("RemoteHost") or job.get("LastRemoteHost") or "").partition("@")[2],
        processors=job.get("CpusProvisioned", 1),
        copy_id=f"{copy['ClusterId']}.{copy['ProcId']}" if copy else "",
        priority=job.get("JobPrio", 0),
        unacknowledged=source["JobStatus"] == Status.COMPLETED and not source.get("VacuumCounted"),
    )


def _reported(job: Ad) -> Outcome | None:
    if isinstance(code := job.get("ChirpShutdownCode"), int):
        text = job.get("ChirpShutdownMessage", "")
        return outcome_of(code, text if isinstance(text, str) else text.eval())
    if job.get("ExitCode") in range(1, 10):
        return Outcome(job["ExitCode"] * 100, "")
    return None
