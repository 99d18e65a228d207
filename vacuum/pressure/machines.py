"""Machines as the queue shows them. Each is a gated source job and, once routed, its copy."""

import time
from collections.abc import Iterable, Mapping
from enum import IntEnum, StrEnum, auto
from typing import Any

from msgspec import Struct

from vacuum.outcome import Outcome, outcome_of
from vacuum.targets import LOCAL, REMOTE_FAULT

type Ad = Mapping[str, Any]

_STAGE_OUT_SECONDS = 600
# Values of VacateReasonCode. Any other means that HTCondor lost the machine.
_CLAIM_REFUSED = {1006, *range(1026, 1037)}
_EVICTED = {1000, 1001, 1004, 1010, 1011, *range(1013, 1020), 1022, 1037}

ATTRIBUTES = """ClusterId ProcId JobStatus QDate EnteredCurrentStatus JobStartDate CompletionDate
    NumShadowStarts CpusProvisioned RoutedFromJobId Managed RemoteHost LastRemoteHost HoldReason VacateReason
    ExitCode ChirpShutdownCode ChirpShutdownMessage VacuumMachineType VacuumDigest VacuumCounted JobPrio
    VacuumTarget VacuumCores VacuumSeconds ChirpWallSeconds GridJobStatus
    GridResourceUnavailableTime VacateReasonCode""".split()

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
    is_turned_away: bool = False
    """Its node was matched, but would not start it."""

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
    outcome = None
    if remote_copy and job["JobStatus"] == Status.COMPLETED and "ChirpShutdownCode" not in job:
        phase = Phase.RUNNING  # Until its report has been collected.
    elif remote_copy and (refusal := _refusal(remote_copy)):
        phase, outcome = Phase.STRANDED, outcome_of(500, f"{REMOTE_FAULT} {refusal}")
    elif Status.COMPLETED in statuses:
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
    elif job["JobStatus"] != Status.IDLE or (remote_copy and has_run and _has_just_changed(job)):
        phase = Phase.RUNNING
    elif has_run:
        phase, outcome = Phase.STRANDED, _vacated(job)
    elif not copy and source.get("Managed") == "Schedd":
        phase, outcome = Phase.STRANDED, Outcome(100, "Given up by the router")
    else:
        phase = Phase.ROUTED if copy else Phase.GATED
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
        is_turned_away=job.get("VacateReasonCode") in _CLAIM_REFUSED,
    )


def _vacated(job: Ad) -> Outcome:
    """A node that is closing or is wanted for other work says nothing about the experiment."""
    code, reason = job.get("VacateReasonCode"), job.get("VacateReason", "no cause given")
    if code in _CLAIM_REFUSED:
        return outcome_of(100, f"Not started: {reason}")
    outcome = _reported(job) or outcome_of(700, f"Lost: {reason}")
    # After a hard eviction, the exit hook knows only that the supervisor was killed.
    return outcome_of(100, f"Evicted: {reason}") if code in _EVICTED and outcome.code == 700 else outcome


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


def _reported(job: Ad) -> Outcome | None:
    if isinstance(code := job.get("ChirpShutdownCode"), int):
        text = job.get("ChirpShutdownMessage", "")
        return outcome_of(code, text if isinstance(text, str) else text.eval())
    # A remote job's exit code may be its batch system's, or that of a script around ours.
    if job.get("ExitCode") in range(1, 10) and "VacuumTarget" not in job:
        return Outcome(job["ExitCode"] * 100, "")
    return None
