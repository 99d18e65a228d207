"""How long a machine lives when there is no work, and so how soon a living one must have found some."""

import functools
import math
import statistics
from bisect import bisect_right
from collections.abc import Sequence

from msgspec import Struct

from vacuum.policy.runs import Run

SAMPLES_KEPT = 100
_FEWEST_SAMPLES = 3
_CHANCE = 0.001
_JITTER_SECONDS = 8  # What a busy node or schedd can add to any job.


class DryLife(Struct, frozen=True):
    samples: list[float]
    """Shortest first."""
    proof_seconds: float
    """A machine that gets older than this has work."""

    @property
    def verdict_seconds(self) -> float:
        """How soon a crowd of machines shows whether there was work for all of it."""
        return self.samples[len(self.samples) // 10] if self.samples else self.proof_seconds

    def cohort_proof(self, young: Sequence[Run], now: float) -> float | None:
        """The latest start after which so many machines still live that they cannot all be dry.

        Where lifetimes vary, a hundred machines tell this long before any one of them could.
        """
        if len(self.samples) < 10:
            return None
        chance, total = 0.0, len(self.samples) + 1
        for run in reversed(young):
            chance += math.log1p(-bisect_right(self.samples, now - run.started - 1) / total)
            if chance < math.log(_CHANCE):
                return run.started
        return None


def early_limit(fizzle_seconds: int) -> int:
    """A machine that fails later than this probably worked first."""
    return 2 * fizzle_seconds + 60


def longest_dry_life(fizzle_seconds: int) -> int:
    """Some pilots work for hours, and then report that there is no more."""
    return max(early_limit(fizzle_seconds), 3600)


@functools.lru_cache(maxsize=512)
def dry_life(lifetimes: tuple[float, ...], fizzle_seconds: int) -> DryLife:
    # A stray long run would hold up every later probe, but if most are long, fizzle_seconds is too low.
    typical = statistics.median(lifetimes) if len(lifetimes) >= _FEWEST_SAMPLES else 0
    samples = sorted(life for life in lifetimes if life <= max(early_limit(fizzle_seconds), 2 * typical))
    longest = samples[-1] if samples else 0
    if len(samples) < _FEWEST_SAMPLES:
        return DryLife(samples, max(fizzle_seconds, 1.5 * longest if longest > fizzle_seconds else 0))
    # One false proof can start hundreds of machines, so the margin is wide for few samples or a long tail.
    tail = longest - samples[int(0.8 * (len(samples) - 1))]
    proof = longest + max(_JITTER_SECONDS, 1.5 * tail, longest * (0.02 + 2 / len(samples)))
    return DryLife(samples, min(proof, fizzle_seconds) if longest < fizzle_seconds else proof)
