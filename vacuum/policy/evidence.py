"""Whether an experiment has work, judged by what becomes of its machines.

Each machine is evidence about the moment when it started. Work is there if the latest such moment
belongs to a machine that found some.
"""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from vacuum.policy.lifetimes import SAMPLES_KEPT, dry_life, early_limit, longest_dry_life
from vacuum.policy.runs import Run, started_by

FRESH_SECONDS = 300
"""How long a proof justifies growth. It has to cover routing and a few rounds of negotiation."""

_BOOT_SPREAD_SECONDS = 30  # Machines that start this close together may ask for work in any order.
_FEWEST_STRIKES = 3
_STRIKES_KEPT = 2000


class Evidence(Struct, frozen=True):
    worked_at: float = 0
    """Machines that started by this time, and did not fail, count as proven."""
    dry_at: float = 0
    strikes: tuple[Run, ...] = ()
    """Machines that soon ended in an error, with no sound start after them."""
    proofs: tuple[tuple[float, int], ...] = ()
    """When, and how many, machines have been proven lately."""
    dry_lifetimes: tuple[float, ...] = ()

    @property
    def fresh(self) -> int:
        return sum(count for _, count in self.proofs)

    def proof_seconds(self, fizzle_seconds: int) -> float:
        """A guest that hangs until it is killed looks like one that works, so strikes raise the bar."""
        hung = 1.1 * max(strike.seconds for strike in self.strikes) if self.strikes else 0
        return max(dry_life(self.dry_lifetimes, fizzle_seconds).proof_seconds, hung)

    def is_failing(self, running: Sequence[Run]) -> bool:
        """Whether errors make up half of the latest starts, and are not the fault of a node or two."""
        if not self.strikes:
            return False
        if self.worked_at <= self.dry_at:
            return True
        young = running[started_by(running, self.worked_at) :]
        faulty = {strike.node for strike in self.strikes}
        if any(run.node not in faulty for run in running):
            return len(faulty) >= max(_FEWEST_STRIKES, len({run.node for run in young} - faulty))
        return len(self.strikes) >= (max(_FEWEST_STRIKES, len(young)) if running else 1)


def observe(
    past: Evidence, running: Sequence[Run], ended: Sequence[Run], fizzle_seconds: int, now: float
) -> Evidence:
    """`ended` holds the machines that have ended since the last observation."""
    evidence = _with_failures(past, ended, fizzle_seconds) if ended else past
    before, proof_seconds = evidence.worked_at, evidence.proof_seconds(fizzle_seconds)
    worked = [run for run in ended if run.has_worked]
    worked_at = max([before, *(run.started for run in worked)])
    if old := started_by(running, now - proof_seconds):
        worked_at = max(worked_at, running[old - 1].started)
    young = running[started_by(running, max(worked_at, evidence.dry_at)) :]
    if young and not evidence.strikes:
        worked_at = dry_life(evidence.dry_lifetimes, fizzle_seconds).cohort_proof(young, now) or worked_at

    proofs = evidence.proofs
    if worked_at > (since := max(before, evidence.dry_at)):
        proven = [*running[started_by(running, since) : started_by(running, worked_at)], *worked]
        # Dated by when they could have been seen, so that old news starts no burst after a restart.
        times = (min(run.ended or now, run.started + proof_seconds) for run in proven if run.started > since)
        proofs += tuple(Counter(map(round, times)).items())
    return Evidence(
        worked_at,
        evidence.dry_at,
        tuple(strike for strike in evidence.strikes if strike.started >= worked_at),
        tuple(proof for proof in proofs if proof[0] > now - FRESH_SECONDS),
        evidence.dry_lifetimes,
    )


def _with_failures(past: Evidence, ended: Sequence[Run], fizzle_seconds: int) -> Evidence:
    worked_at, dry_at, lifetimes = past.worked_at, past.dry_at, past.dry_lifetimes
    strikes = [*past.strikes]
    proof_seconds = dry_life(lifetimes, fizzle_seconds).proof_seconds
    dry = [run for run in ended if run.is_dry and run.seconds <= longest_dry_life(fizzle_seconds)]
    for run in dry:
        # In a crowd the short lives end first and would bias the sample, so only probes and surprises count.
        if past.worked_at <= dry_at < run.started or run.seconds >= proof_seconds:
            lifetimes = (*lifetimes[1 - SAMPLES_KEPT :], run.seconds)
            proof_seconds = dry_life(lifetimes, fizzle_seconds).proof_seconds
        dry_at = max(dry_at, min(run.ended, run.started + _BOOT_SPREAD_SECONDS))
    errors = [run for run in ended if run.is_error and run.seconds <= early_limit(fizzle_seconds)]
    for run in (*dry, *errors):
        worked_at = min(worked_at, run.started - 1)  # If it was taken for proven, so were others.
    latest_dry = max((run.started for run in dry), default=0)
    strikes = [strike for strike in strikes + errors if strike.started >= latest_dry][-_STRIKES_KEPT:]
    proofs = past.proofs if (worked_at, dry_at) == (past.worked_at, past.dry_at) else ()
    return Evidence(worked_at, dry_at, tuple(strikes), proofs, lifetimes)
