"""Which target gets the next machine, and when a target is full. Pure functions."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from vacuum.targets.registry import Choice, Target

_LONGEST_DOUBLING = 12


class Fullness(Struct, frozen=True):
    until: float = 0
    found_at: float = 0
    doublings: int = 0
    """How often it was found full with no start since."""


def judge_fullness(
    past: Fullness, target: Target, starts: Sequence[float], waiting_since: float | None, now: float
) -> Fullness:
    """Full means that machines have waited there for a whole interval, in which few have started.

    The length of a queue says nothing, since a site's priorities may start our jobs at once.
    """
    if sum(start > now - target.full_seconds for start in starts) > target.full_starts:
        return Fullness()
    if any(start > past.found_at for start in starts):
        past = replace(past, doublings=0)
    waited = 0 if waiting_since is None else now - waiting_since
    if now < past.until:
        return replace(past, until=now + target.full_seconds) if waited >= target.full_seconds else past
    # A machine that moved between slow queues at a fixed interval would reach the head of none.
    if waited >= target.full_seconds << past.doublings:
        return Fullness(now + target.full_seconds, now, min(past.doublings + 1, _LONGEST_DOUBLING))
    return past


class Room(Struct, frozen=True):
    """What one type may put at one target in this cycle."""

    load: int = 0
    """Its machines there, running and waiting."""
    limit: float = math.inf
    """Beyond this, machines go elsewhere."""
    pace: float = math.inf
    """Beyond this, machines wait for a later cycle: the target is not full, so no later one is used."""


def place(choice: Choice, rooms: Mapping[str, Room], count: int) -> tuple[Counter[str], int]:
    """The new machines for each target, and how many found no place and have none to wait for."""
    added = Counter[str]()

    def load(member: Choice | Target) -> int:
        names = member.leaves() if isinstance(member, Choice) else [member.name]
        return sum(rooms[name].load + added[name] for name in names)

    def pick(member: Choice | Target) -> str | None:
        """A target's name, "" to wait, or None."""
        if isinstance(member, Target):
            room = rooms[member.name]
            if added[member.name] >= room.limit:
                return None
            return member.name if added[member.name] < room.pace else ""
        if member.order == "fill":
            return next((name for name in map(pick, member.members) if name is not None), None)
        picks = [name for name in map(pick, sorted(member.members, key=load)) if name is not None]
        return next(filter(None, picks), "") if picks else None

    for placed in range(count):
        if not (name := pick(choice)):
            return added, 0 if name == "" else count - placed
        added[name] += 1
    return added, 0
