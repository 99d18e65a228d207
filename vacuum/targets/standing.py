"""What the pressure script remembers of targets."""

from msgspec import Struct, field

from vacuum.policy.backoff import LONGEST_BACKOFF_SECONDS
from vacuum.targets.placement import Fullness

_FIRST_BACKOFF_CYCLES = 6


class Backoff(Struct, frozen=True):
    fault: str | None = None
    failures: int = 0
    since: float = 0
    until: float = 0

    def after(self, fault: str, now: float, cycle_seconds: int) -> Backoff:
        """Machines that fail together count once."""
        if now < self.until:
            return self
        seconds = min(
            _FIRST_BACKOFF_CYCLES * cycle_seconds << min(self.failures, 20), LONGEST_BACKOFF_SECONDS
        )
        return Backoff(fault, self.failures + 1, now, now + seconds)


class Standing(Struct):
    """Of one type at one target. A queue may refuse or starve one type's jobs and run another's."""

    backoff: Backoff = field(default_factory=Backoff)
    fullness: Fullness = field(default_factory=Fullness)
    starts: list[int] = []
    """The latest starts among machines that have ended."""
    obstacle: str | None = None
    """Why it gets no new machines now."""

    def note(self, now: float) -> str | None:
        return self.obstacle or ("full" if now < self.fullness.until else None)
