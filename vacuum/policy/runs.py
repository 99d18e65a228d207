"""What the policy sees of a machine."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

by_start = attrgetter("started")


class Run(Struct, frozen=True, array_like=True, gc=False):
    started: float
    node: str = ""
    ended: float = 0
    code_class: int = 0
    """The first digit of the shutdown code, once it has ended."""
    is_dropped: bool = False
    """Its node would not start it, or HTCondor lost it. That counts against the node alone."""

    @property
    def seconds(self) -> float:
        return self.ended - self.started

    @property
    def has_worked(self) -> bool:
        return self.code_class == 2

    @property
    def is_dry(self) -> bool:
        return self.code_class == 3

    @property
    def is_error(self) -> bool:
        return self.code_class >= 4 and not self.is_dropped


def started_by(running: Sequence[Run], time: float) -> int:
    """How many had started by then. Running machines are always listed oldest first."""
    return bisect_right(running, time, key=by_start)
