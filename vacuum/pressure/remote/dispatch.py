"""Spread one type's waiting machines over its targets, for one cycle."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from vacuum.config.schema import MachineType
from vacuum.policy.backoff import Mode
from vacuum.pressure.machines import TARGET_NODE, Phase, QueuedMachine
from vacuum.pressure.remote.description import job_seconds
from vacuum.pressure.remote.sites import Sites
from vacuum.pressure.state import TypeState
from vacuum.targets import LOCAL
from vacuum.targets.placement import Room, judge_fullness, place
from vacuum.targets.registry import Choice, Target
from vacuum.targets.standing import Backoff, Standing


class Dispatch:
    def __init__(
        self, machinetype: MachineType, choice: Choice, state: TypeState, sites: Sites, now: float
    ) -> None:
        self.targets = choice.leaves()
        self.type, self._choice, self._state, self._sites, self._now = machinetype, choice, state, sites, now
        self._running = Counter[str]()
        state.targets = {name: state.targets.get(name, Standing()) for name in self.targets}

    def observe(self, machines: Sequence[QueuedMachine], cycle_seconds: int) -> None:
        """Call this before the outcomes are counted."""
        by_target = defaultdict[str, list[QueuedMachine]](list)
        for machine in machines:
            by_target[machine.target].append(machine)
        for name, target in self.targets.items():
            standing, here = self._state.targets[name], by_target[name]
            ended = [machine for machine in here if machine.outcome and machine.id not in self._state.counted]
            starts = [machine.started or self._now for machine in here if machine.phase is Phase.RUNNING]
            self._running[name] = len(starts)
            if any(m.started and m.submitted > standing.backoff.since and not m.is_refused for m in ended):
                standing.backoff = Backoff()
            for machine in ended:
                if machine.is_refused and machine.outcome and self._now >= standing.backoff.until:
                    standing.backoff = standing.backoff.after(machine.outcome.text, self._now, cycle_seconds)
                    self._sites.doubt(name)
            if len(self.targets) > 1:
                standing.starts += [machine.started for machine in ended if machine.started]
                standing.starts = sorted(standing.starts)[-1 - target.full_starts :]
                # A machine that the router holds back is not waiting for the target.
                since = min(
                    (machine.since for machine in here if machine.phase is Phase.ROUTED), default=None
                )
                starts += standing.starts
                standing.fullness = judge_fullness(standing.fullness, target, starts, since, self._now)
            standing.obstacle = self._obstacle(target)

    @property
    def fault(self) -> str | None:
        """Why no target takes new machines, if none does."""
        obstacles = {name: standing.obstacle for name, standing in self._state.targets.items()}
        if not all(obstacles.values()):
            return None
        return "; ".join(f"target {name}: {obstacle}" for name, obstacle in obstacles.items())

    def plan(self, waiting: list[QueuedMachine], count: int) -> tuple[list[QueuedMachine], Counter[str]]:
        """Which of the waiting machines to keep, given best first, and how many to add at each target."""
        kept = waiting[:count]
        full = {name for name in self.targets if self._now < self._state.targets[name].fullness.until}
        movable = [machine for machine in kept if machine.target in full]
        # One stays at each full target, to show when it has room again, as long as another can go elsewhere.
        for first in list({machine.target: machine for machine in reversed(movable)}.values())[: count - 1]:
            movable.remove(first)
        missing, shunned, added = count - len(kept), self._shunned(), Counter[str]()
        unplaced = self._place(kept, missing + len(movable), full | shunned, added)
        if (moved := added.total() - missing) > 0:
            leaving = {machine.id for machine in movable[-moved:]}
            kept = [machine for machine in kept if machine.id not in leaving]
        # With no better place to wait for, a machine may as well queue at a full or a suspect one.
        for excluded in (shunned, set[str]()):
            if unplaced and added.total() < missing:
                unplaced = self._place(kept, missing - added.total(), excluded, added)
        for name, number in added.items():
            self._sites.add(name, number, self._core_hours(self.targets[name]))
        return kept, added

    def _place(self, kept: list[QueuedMachine], count: int, excluded: set[str], added: Counter[str]) -> int:
        """Add to `added`, and return how many machines have no place to go to or to wait for."""
        waiting, rooms = Counter(machine.target for machine in kept), {}
        for name, target in self.targets.items():
            room, done = self._room(target, waiting[name]), added[name]
            rooms[name] = Room(
                room.load + done, 0 if name in excluded else room.limit - done, room.pace - done
            )
        more, unplaced = place(self._choice, rooms, count)
        added.update(more)
        return unplaced

    def _room(self, target: Target, waiting: int) -> Room:
        sites, load = self._sites, self._running[target.name] + waiting
        pending = sites.pending_room(target)
        # If other types hold all of its pending places, this one would never find it full.
        if self._state.targets[target.name].obstacle or not (pending or waiting):
            return Room(load, limit=0)
        is_checked = target.name == LOCAL or sites.access(target.name)
        pace = min(pending, sites.cycle_room(target)) if is_checked else 0
        return Room(load, sites.affordable(target, self._core_hours(target)), pace)

    def _obstacle(self, target: Target) -> str | None:
        backoff = self._state.targets[target.name].backoff
        if fault := self._sites.fault(target.name) or (self._now < backoff.until and backoff.fault):
            return fault
        if not self._sites.affordable(target, hours := self._core_hours(target)):
            return f"its {target.core_hours:g} core-hours leave no room for a machine of up to {hours:.3g}"
        return None

    def _shunned(self) -> set[str]:
        """Where the policy has seen this type fail. It takes a remote target for one node."""
        memory, failed_at = self._state.memory, dict[str, float]()
        for node in (*memory.suspect_nodes(), *memory.bad_nodes(self._now)):
            name = node.removeprefix(TARGET_NODE) if node.startswith(TARGET_NODE) else LOCAL
            if name in self.targets and (name != LOCAL or memory.mode is Mode.FAILING):
                failed_at[name] = max(failed_at.get(name, -math.inf), memory.nodes[node].failed_at)
        if len(failed_at) == len(self.targets):  # Then they take turns.
            del failed_at[min(failed_at, key=failed_at.__getitem__)]
        return set(failed_at)

    def _core_hours(self, target: Target) -> float:
        return self.type.min_processors * job_seconds(self.type, target) / 3600
