"""Why a machine ended, from its job's ad. What the site did to it must not read as the experiment's error."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from vacuum.outcome import Outcome, outcome_of

type Ad = Mapping[str, Any]

ATTRIBUTES = """ExitCode ChirpShutdownCode ChirpShutdownMessage HoldReason HoldReasonCode VacateReason
    VacateReasonCode""".split()

_HELD_ON_REQUEST = 1
# Every node that matches has this attribute, but a schedd may die before it has saved the match.
_MATCH_FORGOTTEN = "Cannot expand $$ expression (VacuumBin)."
# Values of VacateReasonCode. With any other, or with none, a daemon died or could not be reached.
_CLAIM_REFUSED = {1006, *range(1026, 1037)}
_EVICTED = {_HELD_ON_REQUEST, 1000, 1001, 1004, 1010, 1011, *range(1013, 1020), 1022, 1037}
_START_FAILED = {*range(2, 1000), 1003, 1007, 1024}


class Ending(NamedTuple):
    outcome: Outcome
    is_dropped: bool = False
    """Its node would not start it, or HTCondor lost it."""


def completed(job: Ad) -> Ending:
    return Ending(_reported(job) or Outcome(700, "Ended with no outcome"))


def removed(job: Ad) -> Ending:
    return _interrupted(job, 100, "Removed")


def held(job: Ad, source: Ad, has_run: bool) -> Ending:
    holder = job if job.get("HoldReason") else source
    text = f"Held: {holder.get('HoldReason')}"
    if not has_run or holder.get("HoldReasonCode") == _HELD_ON_REQUEST:
        return _interrupted(job, 100, text)
    if holder.get("HoldReason") == _MATCH_FORGOTTEN:
        return _interrupted(job, 700, "Lost: the schedd has forgotten its node")
    return Ending(_reported(job) or outcome_of(500, text))


def vacated(job: Ad) -> Ending:
    """For a job that is idle again."""
    code, reason = job.get("VacateReasonCode"), job.get("VacateReason", "no cause given")
    if code in _CLAIM_REFUSED:
        return Ending(outcome_of(100, f"Not started: {reason}"), is_dropped=True)
    if code in _EVICTED:
        return _interrupted(job, 100, f"Evicted: {reason}")
    if code in _START_FAILED:
        return Ending(_reported(job) or outcome_of(500, f"Failed to start: {reason}"))
    return _interrupted(job, 700, f"Lost: {reason}")


def _interrupted(job: Ad, code: int, text: str) -> Ending:
    """After a hard stop, the exit hook knows only that the supervisor was killed, and says 700."""
    if (outcome := _reported(job)) and outcome.code != 700:
        return Ending(outcome)
    return Ending(outcome_of(code, text), is_dropped=code == 700)


def _reported(job: Ad) -> Outcome | None:
    if isinstance(code := job.get("ChirpShutdownCode"), int):
        text = job.get("ChirpShutdownMessage", "")
        return outcome_of(code, text if isinstance(text, str) else text.eval())
    # A remote job's exit code may be its batch system's, or that of a script around ours.
    if job.get("ExitCode") in range(1, 10) and "VacuumTarget" not in job:
        return Outcome(job["ExitCode"] * 100, "")
    return None
