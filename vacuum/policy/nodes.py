"""Tell a broken node from a broken experiment.

A node is to blame when a type fails on it, then works elsewhere, and then fails on it again.
"""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from vacuum.policy.runs import Run

AVOID_SECONDS = 3600
_ENOUGH = 3  # One such contrast with an error, or three with "no work", which a sound node also reports.


class Record(Struct, frozen=True):
    """A node's failures since the type last worked on it."""

    first_at: float
    round_at: float
    """The first failure since the type last worked elsewhere."""
    failed_at: float
    failures: int = 1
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


type Records = Mapping[str, Record]


def judge(
    past: Records, running: Sequence[Run], ended: Sequence[Run], worked_at: float, now: float
) -> dict[str, Record]:
    """`worked_at` is the start of the latest machine that was proven before these ones ended."""
    records = {
        node: record
        for node, record in past.items()
        # A bad node is remembered for longer than it is avoided, so that one more failure is enough.
        if now < record.avoided_until + AVOID_SECONDS * (record.blame >= _ENOUGH)
    }
    for run in ended:
        if run.node and (run.is_dry or run.is_error) and run.started >= worked_at:
            records[run.node] = _failed(records.get(run.node), run, worked_at)
    if records:
        for run in (*running, *ended):
            is_proven = run.has_worked or (not run.ended and run.started <= worked_at)
            if is_proven and run.node in records and run.started > records[run.node].first_at:
                del records[run.node]
    return records


def _failed(record: Record | None, run: Run, worked_at: float) -> Record:
    if record is None:
        return Record(run.started, run.started, run.started, errors=int(run.is_error))
    blame = (_ENOUGH if run.is_error else 1) if record.round_at < worked_at else 0
    return Record(
        record.first_at,
        run.started if blame else record.round_at,
        max(record.failed_at, run.started),
        record.failures + 1,
        record.errors + 1 if run.is_error else 0,
        record.blame + blame,
    )
