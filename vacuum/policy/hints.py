"""How far to believe an experiment that says how many tasks are waiting."""

from enum import StrEnum, auto

from msgspec import Struct
from msgspec.structs import replace

from vacuum.policy.evidence import FRESH_SECONDS, Evidence

STALE_SECONDS = 600
AUDIT_SECONDS = 6 * 3600
"""A hint that is stuck at 0 would never be found out, so after this long a probe checks it."""


class Hint(Struct, frozen=True):
    tasks: int
    time: float
    """When that was true."""


class Trust(StrEnum):
    UNTRIED = auto()
    CONFIRMED = auto()
    BROKEN = auto()


class Credit(Struct, frozen=True):
    trust: Trust = Trust.UNTRIED
    says_work: bool = False
    since: float = 0
    """When the hint last changed between none and some."""
    broken_at: float = 0


def assess(credit: Credit, hint: Hint, evidence: Evidence, now: float) -> Credit:
    """Compare the hint with the fate of the machines that have started since it last changed its mind."""
    says_work, has_work = hint.tasks > 0, evidence.worked_at > evidence.dry_at
    if says_work != credit.says_work or not credit.since:
        return replace(credit, says_work=says_work, since=now)
    if says_work:
        is_wrong = not has_work and credit.since < evidence.dry_at < hint.time
    else:
        is_wrong = has_work and evidence.worked_at > credit.since + FRESH_SECONDS
    if is_wrong:
        return replace(credit, trust=Trust.BROKEN, broken_at=now)
    # A hint that is stuck is right now and then, so one that was wrong must first have changed.
    if has_work and evidence.proofs and credit.since > credit.broken_at:
        return replace(credit, trust=Trust.CONFIRMED)
    return credit
