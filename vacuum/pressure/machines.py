"""Machines as the queue shows them. Each is a gated source job and, once routed, its copy."""

import time
from collections.abc import Iterable
from enum import IntEnum, StrEnum, auto

from msgspec import Struct

from vacuum.outcome import Outcome, outcome_of
from vacuum.pressure import endings
from vacuum.pressure.endings import Ad, Ending
from vacuum.targets import LOCAL, REMOTE_FAULT

_STAGE_OUT_SECONDS = 600

ATTRIBUTES = [
    *"""ClusterId ProcId JobStatus QDate EnteredCurrentStatus JobStartDate CompletionDate NumShadowStarts
    CpusProvisioned RoutedFromJobId Managed RemoteHost LastRemoteHost VacuumMachineType VacuumDigest
    VacuumCounted JobPrio VacuumTarget VacuumCores VacuumSeconds ChirpWallSeconds GridJobStatus
    GridResourceUnavailableTime""".split(),
    *endings.ATTRIBUTES,
]

TARGET_NODE = "target:"
"""To the policy a remote target is one node, with this before its name."""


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
    target: str = LOCAL
    submitted: int = 0
    limit_seconds: int = 0
    """The time limit that a remote job has asked for."""
    reported_seconds: float | None = None
    is_dropped: bool = False

    @property
    def is_waiting(self) -> bool:
        return self.phase in (Phase.GATED, Phase.ROUTED)

    @property
    def is_refused(self) -> bool:
        """Its target would not take it, or lost it."""
        return self.target != LOCAL and bool(self.outcome and self.outcome.text.startswith(REMOTE_FAULT))

    def seconds(self, now: float) -> float:
        """How long it has run."""
        if self.reported_seconds is not None:
            return self.reported_seconds
        return (self.since if self.outcome else now) - self.started if self.started else 0


def machines_from(ads: Iterable[Ad]) -> list[QueuedMachine]:
    sources, copies = {}, {}
    for ad in ads:
        if (source_id := ad.get("RoutedFromJobId")) is None:
            sources[f"{ad['ClusterId']}.{ad['ProcId']}"] = ad
        elif ad["JobStatus"] != Status.REMOVED or _has_run(ad):
            copies[source_id] = ad
    machines = (_machine(job_id, source, copies.get(job_id)) for job_id, source in sources.items())
    return [machine for machine in machines if machine]


def _has_run(job: Ad) -> bool:
    return bool(job.get("NumShadowStarts") or ("VacuumTarget" in job and job.get("JobStartDate")))


def _machine(job_id: str, source: Ad, copy: Ad | None) -> QueuedMachine | None:
    job = copy or source  # The source lags behind its copy.
    statuses = {source["JobStatus"], job["JobStatus"]}
    has_run, target = _has_run(job), source.get("VacuumTarget", LOCAL)
    remote_copy = copy if target != LOCAL and source["JobStatus"] != Status.REMOVED else None
    ending = None
    if remote_copy and job["JobStatus"] == Status.COMPLETED and "ChirpShutdownCode" not in job:
        phase = Phase.RUNNING  # Until its report has been collected.
    elif remote_copy and (refusal := _refusal(remote_copy)):
        phase, ending = Phase.STRANDED, Ending(outcome_of(500, f"{REMOTE_FAULT} {refusal}"))
    elif Status.COMPLETED in statuses:
        phase, ending = Phase.ENDED, endings.completed(job)
    elif Status.REMOVED in statuses:
        if not has_run:
            return None
        phase, ending = Phase.ENDED, endings.removed(job)
    elif Status.HELD in statuses:
        phase, ending = Phase.STRANDED, endings.held(job, source, has_run)
    elif job["JobStatus"] != Status.IDLE or (remote_copy and has_run and _has_just_changed(job)):
        phase = Phase.RUNNING
    elif has_run:
        phase, ending = Phase.STRANDED, endings.vacated(job)
    elif not copy and source.get("Managed") == "Schedd":
        phase, ending = Phase.STRANDED, Ending(Outcome(100, "Given up by the router"))
    else:
        phase = Phase.ROUTED if copy else Phase.GATED
    outcome, is_dropped = ending or (None, False)
    since = job.get("CompletionDate") or job.get("EnteredCurrentStatus") or job["QDate"]
    node = (job.get("RemoteHost") or job.get("LastRemoteHost") or "").partition("@")[2]
    return QueuedMachine(
        id=job_id,
        machinetype=source["VacuumMachineType"],
        phase=phase,
        digest=source.get("VacuumDigest", ""),
        since=since,
        started=job.get("JobStartDate") or (since if has_run or phase is Phase.RUNNING else None),
        outcome=outcome,
        node=node if target == LOCAL else TARGET_NODE + target,
        processors=job.get("VacuumCores") or job.get("CpusProvisioned", 1),
        copy_id=f"{copy['ClusterId']}.{copy['ProcId']}" if copy else "",
        priority=job.get("JobPrio", 0),
        unacknowledged=bool(
            outcome and source["JobStatus"] == Status.COMPLETED and not source.get("VacuumCounted")
        ),
        target=target,
        submitted=source["QDate"],
        limit_seconds=source.get("VacuumSeconds", 0),
        reported_seconds=job.get("ChirpWallSeconds"),
        is_dropped=is_dropped,
    )


def _has_just_changed(copy: Ad) -> bool:
    """The gridmanager shows a job as idle between its end and the arrival of its output."""
    return bool(time.time() - copy["EnteredCurrentStatus"] < _STAGE_OUT_SECONDS)


def _refusal(copy: Ad) -> str | None:
    """The gridmanager sets attributes to undefined in place of deleting them, hence the tests of type."""
    if copy["JobStatus"] == Status.HELD:
        return str(copy.get("HoldReason", "held"))
    # A job that is in the remote queue already carries on through an outage of the login node.
    is_down = type(copy.get("GridResourceUnavailableTime")) is int
    if is_down and copy["JobStatus"] == Status.IDLE and not isinstance(copy.get("GridJobStatus"), str):
        return f"{copy['VacuumTarget']} cannot be reached"
    return None
