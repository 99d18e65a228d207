"""Tell a broken node from a broken experiment.

A node is to blame when a type fails on it, then works elsewhere, and then fails on it again.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from vacuum.policy.runs import Run, started_by

AVOID_SECONDS = 3600
_ENOUGH = 3  # One such contrast with an error, or three with failures that a sound node also has.


class Record(Struct, frozen=True):
    """A node's failures since the type last worked on it."""

    first_at: float
    round_at: float
    """The first failure since the type last worked elsewhere."""
    failed_at: float
    has_contrast: bool = False
    """The type has worked elsewhere since `round_at`."""
    failures: int = 0
    errors: int = 0
    blame: int = 0

    def is_bad(self, now: float) -> bool:
        return self.blame >= _ENOUGH and self.failures >= _ENOUGH and now < self.avoided_until

    @property
    def avoided_until(self) -> float:
        return self.failed_at + AVOID_SECONDS

    def is_suspect(self, worked_at: float) -> bool:
        """Worth trying elsewhere. The negotiator would give every probe the same idle node."""
        return worked_at <= self.failed_at and (self.errors >= 2 or self.failures % 4 == 0)

    def after(self, failure: Run) -> Record:
        return Record(
            first_at=self.first_at,
            round_at=failure.started if self.has_contrast else self.round_at,
            failed_at=max(self.failed_at, failure.started),
            failures=self.failures + 1,
            errors=self.errors + 1 if failure.is_error else 0,
            blame=self.blame + self.has_contrast * (_ENOUGH if failure.is_error else 1),
        )


def judge(
    past: Mapping[str, Record], running: Sequence[Run], ended: Sequence[Run], worked_at: float, now: float
) -> dict[str, Record]:
    """`worked_at` is the start of the latest machine that was proven before these ones ended."""
    records = {
        node: record
        for node, record in past.items()
        # A bad node is remembered for longer than it is avoided, so that one more failure is enough.
        if now < record.avoided_until + AVOID_SECONDS * (record.blame >= _ENOUGH)
    }
    for run in ended:
        if run.node and (run.is_dry or run.is_error or run.is_dropped) and run.started >= worked_at:
            records[run.node] = records.get(run.node, Record(run.started, run.started, run.started)).after(
                run
            )
    if not records:
        return records
    successes: dict[str, float] = {}
    for run in (*running[: started_by(running, worked_at)], *(run for run in ended if run.has_worked)):
        if run.node:  # A source job does not know where its copy ran.
            successes[run.node] = max(run.started, successes.get(run.node, 0))
    # A node's own success clears its record, so any that is left to compare with was elsewhere.
    latest = max(successes.values(), default=0)
    return {
        node: replace(record, has_contrast=True) if latest > record.round_at else record
        for node, record in records.items()
        if successes.get(node, 0) <= record.first_at
    }
