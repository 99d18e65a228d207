"""How many machines to add while there is work, judged by the sizes of past bursts."""

from collections.abc import Sequence

from msgspec import Struct

from vacuum.policy.evidence import FRESH_SECONDS
from vacuum.policy.runs import Run, started_by

FIRST_STEP = 100
GROWTH = 10

_LATENCY_SECONDS = 60  # From submitting a step to its start.
_EVEN_SECONDS = 200  # Lower loses fewer slot-hours, and starts more machines in vain.
_BURSTS_KEPT = 40


class Bursts(Struct, frozen=True):
    past: tuple[int, ...] = ()
    began: float = 0
    peak: int = 0
    """The most machines of the latest burst that were proven at one time."""

    def next(self, began: float) -> Bursts:
        return Bursts((*self.past[1 - _BURSTS_KEPT :], self.peak) if self.peak else self.past, began)

    def size(self, running: Sequence[Run], proven_by: float) -> int:
        return started_by(running, proven_by) - started_by(running, self.began)

    def seeing(self, running: Sequence[Run], proven_by: float) -> Bursts:
        size = self.size(running, proven_by)
        return Bursts(self.past, self.began, size) if size > self.peak else self

    def step(self, proven: int, fresh: int, verdict_seconds: float) -> int:
        """How many unproven machines to risk: what the bursts that got this far usually had left.

        The longer it takes to learn how a step went, the more a timid one costs, and the bolder it is.
        """
        round_seconds = verdict_seconds + _LATENCY_SECONDS
        odds = (round_seconds / _EVEN_SECONDS) ** 2
        left = [size - proven for size in self.past if size >= proven]
        left = sorted([*left, max(FIRST_STEP, GROWTH * fresh)])
        same_pace = int(fresh * round_seconds / FRESH_SECONDS)
        return max(same_pace, left[int(len(left) * odds / (1 + odds))])
