"""Why a machine ended, from its job's ad. What the site did to it must not read as the experiment's error."""

from collections.abc import Mapping
from typing import Any

from vacuum.outcome import Outcome, outcome_of

type Ad = Mapping[str, Any]

ATTRIBUTES = """ExitCode ChirpShutdownCode ChirpShutdownMessage HoldReason HoldReasonCode VacateReason
    VacateReasonCode""".split()

_HELD_ON_REQUEST = 1
# Values of VacateReasonCode. With any other, or with none, a daemon died or could not be reached.
_CLAIM_REFUSED = {1006, *range(1026, 1037)}
_EVICTED = {1000, 1001, 1004, 1010, 1011, *range(1013, 1020), 1022, 1037}
_START_FAILED = {*range(1, 1000), 1003, 1007, 1024}


def completed(job: Ad) -> Outcome:
    return _reported(job) or Outcome(700, "Ended with no outcome")


def removed(job: Ad) -> Outcome:
    return _interrupted(job, 100, "Removed")


def held(job: Ad, source: Ad, has_run: bool) -> Outcome:
    holder = job if job.get("HoldReason") else source
    text = f"Held: {holder.get('HoldReason')}"
    if not has_run or holder.get("HoldReasonCode") == _HELD_ON_REQUEST:
        return _interrupted(job, 100, text)
    return _reported(job) or outcome_of(500, text)


def vacated(job: Ad) -> tuple[Outcome, bool]:
    """The outcome of a job that is idle again, and whether HTCondor dropped it."""
    code, reason = job.get("VacateReasonCode"), job.get("VacateReason", "no cause given")
    if code in _CLAIM_REFUSED:
        return outcome_of(100, f"Not started: {reason}"), True
    if code in _EVICTED:
        return _interrupted(job, 100, f"Evicted: {reason}"), False
    if code in _START_FAILED:
        return _reported(job) or outcome_of(500, f"Failed to start: {reason}"), False
    outcome = _interrupted(job, 700, f"Lost: {reason}")
    return outcome, outcome.code == 700


def _interrupted(job: Ad, code: int, text: str) -> Outcome:
    """After a hard stop, the exit hook knows only that the supervisor was killed, and says 700."""
    outcome = _reported(job)
    return outcome if outcome and outcome.code != 700 else outcome_of(code, text)


def _reported(job: Ad) -> Outcome | None:
    if isinstance(code := job.get("ChirpShutdownCode"), int):
        text = job.get("ChirpShutdownMessage", "")
        return outcome_of(code, text if isinstance(text, str) else text.eval())
    # A remote job's exit code may be its batch system's, or that of a script around ours.
    if job.get("ExitCode") in range(1, 10) and "VacuumTarget" not in job:
        return Outcome(job["ExitCode"] * 100, "")
    return None
