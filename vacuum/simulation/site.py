"""A model of a site's slots and of the experiments' queues, which a policy starts machines in."""

import heapq
import math
import random
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from vacuum.config.schema import MachineType
from vacuum.policy.runs import Run, by_start
from vacuum.simulation.workload import Burst

EPOCH = 10**9
"""When every simulation begins. To the policy, time 0 means "never"."""

_POINTS = 4000


class Conditions(Struct, frozen=True, kw_only=True):
    slots: int = 1000
    seconds: float = 7 * 86400
    dry_seconds: tuple[float, float] = (180, 180)
    """A machine that finds no work lives for a time drawn evenly from this range."""
    negotiation_seconds: int = 60
    step_seconds: int = 10
    """Also the period of the pressure script and of the router."""
    demand_hint: bool = False
    seed: int = 0


class Result(Struct, frozen=True):
    lost_slot_hours: float
    dry_starts: int
    starts: int
    times: list[float]
    running: dict[str, list[int]]


class Experiment:
    """One machine type, with the queue that only its machines see."""

    def __init__(self, rules: MachineType) -> None:
        self.rules = rules
        self.running: list[Run] = []
        self.ended: list[Run] = []
        """In the current step."""
        self.waiting = 0
        self._queue = deque[tuple[int, float]]()

    @property
    def load(self) -> float:
        return len(self.running) * self.rules.min_processors / self.rules.target_share

    def add(self, burst: Burst) -> None:
        if burst.tasks:
            self._queue.append((burst.tasks, burst.task_seconds))
            self.waiting += burst.tasks

    def take(self) -> float | None:
        """The time for which the next tasks, one for each processor, keep a machine busy."""
        if not self._queue:
            return None
        count, seconds = self._queue.popleft()
        taken = min(count, self.rules.min_processors)
        self.waiting -= taken
        if count > taken:
            self._queue.appendleft((count - taken, seconds))
        return seconds


class Site:
    def __init__(self, machinetypes: Iterable[MachineType], conditions: Conditions) -> None:
        self.conditions = conditions
        self.experiments = [Experiment(rules) for rules in machinetypes]
        self.free, self.now = conditions.slots, float(EPOCH)
        self.starts = self.dry_starts = 0
        self._random = random.Random(conditions.seed)
        self._events: list[tuple[float, int, Experiment, Run, bool]] = []

    def is_due(self, period: int, phase: int = 0) -> bool:
        return (self.now - EPOCH + phase) % period < self.conditions.step_seconds

    def neediest(self, experiments: Iterable[Experiment]) -> Experiment | None:
        """Of those whose machines fit, the one that is furthest below its share."""
        fitting = (each for each in experiments if each.rules.min_processors <= self.free)
        return min(fitting, key=lambda each: each.load, default=None)

    def start(self, experiment: Experiment, node: str = "") -> None:
        run, seconds = Run(self.now, node), experiment.take()
        experiment.running.append(run)
        self.free -= experiment.rules.min_processors
        self.starts += 1
        due = self.now + (seconds or self._random.uniform(*self.conditions.dry_seconds))
        heapq.heappush(self._events, (due, self.starts, experiment, run, seconds is None))

    def advance(self) -> None:
        self.now += self.conditions.step_seconds
        for experiment in self.experiments:
            experiment.ended = []
        while self._events and self._events[0][0] <= self.now:
            time, number, experiment, run, is_dry = heapq.heappop(self._events)
            if not is_dry and (seconds := experiment.take()):
                heapq.heappush(self._events, (time + seconds, number, experiment, run, False))
                continue
            running = experiment.running
            del running[running.index(run, bisect_left(running, run.started, key=by_start))]
            experiment.ended.append(Run(run.started, run.node, time, 3 if is_dry else 2))
            self.free += experiment.rules.min_processors
            self.dry_starts += is_dry


class Manager(Protocol):
    """Whatever starts machines."""

    def step(self) -> None: ...


def simulate(
    manager_for: Callable[[Site], Manager],
    machinetypes: Iterable[MachineType],
    workload: Sequence[Burst],
    conditions: Conditions,
) -> Result:
    """A burst that names no machine type reaches each of them."""
    site, arrivals = Site(machinetypes, conditions), deque(workload)
    manager, steps = manager_for(site), math.ceil(conditions.seconds / conditions.step_seconds)
    lost, times = 0, []
    running: dict[str, list[int]] = {experiment.rules.name: [] for experiment in site.experiments}
    for step in range(steps):
        while arrivals and EPOCH + arrivals[0].arrival_seconds <= site.now:
            burst = arrivals.popleft()
            for experiment in site.experiments:
                if burst.machinetype in ("", experiment.rules.name):
                    experiment.add(burst)
        manager.step()
        lost += min(site.free, sum(experiment.waiting for experiment in site.experiments))
        if step % math.ceil(steps / _POINTS) == 0:
            times.append(site.now - EPOCH)
            for experiment in site.experiments:
                running[experiment.rules.name].append(len(experiment.running))
        site.advance()
    return Result(lost * conditions.step_seconds / 3600, site.dry_starts, site.starts, times, running)
