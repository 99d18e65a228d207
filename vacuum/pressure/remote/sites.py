"""The remote targets as a whole, whatever the type: their access, their caps and their files."""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait

from vacuum.background import in_background
from vacuum.errors import VacuumError
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.targets import LOCAL, registry, staging
from vacuum.targets.access import Access, open_access, stage_of
from vacuum.targets.ledger import charge
from vacuum.targets.registry import Choice, Target
from vacuum.targets.standing import Backoff

_SWEEP_CYCLES = 6

log = logging.getLogger(__name__)


class Sites:
    """Logins are checked in the background, so that a dead target delays no other."""

    def __init__(self, backoffs: dict[str, Backoff]) -> None:
        self.backoffs = backoffs
        self._checked: dict[str, Target] = {}
        self._attempts: dict[str, Future[Access]] = {}
        self._access: dict[str, Access] = {}
        self._doubted: set[str] = set()
        self._pending, self._submitted = Counter[str](), Counter[str]()
        self._committed = defaultdict[str, float](float)
        self._ledger_faults: dict[str, str] = {}
        self._cycles = 0

    def refresh(self, targets: Mapping[str, Target], cycle_seconds: int, patience: float) -> None:
        for name in (self._checked.keys() | self.backoffs.keys()) - targets.keys():
            self._forget(name)
        begun = [self._begin(target) for target in targets.values() if self._is_due(target)]
        wait(begun, timeout=patience)
        for name in [name for name, attempt in self._attempts.items() if attempt.done()]:
            try:
                self._access[name] = self._attempts.pop(name).result()
                if self.backoffs.pop(name, None):
                    log.info("target %s: the fault has cleared", name)
            except Exception as error:  # Whatever a site provokes is that target's fault alone.
                self._access.pop(name, None)
                now, past = time.time(), self.backoffs.get(name, Backoff())
                self.backoffs[name] = past.after(str(error), now, cycle_seconds)
                log.warning("target %s: %s; next try in %.0f s", name, error, self.backoffs[name].until - now)

    def doubt(self, name: str) -> None:
        """A machine has failed there. A check finds the cause, and replaces a bundle that has been purged."""
        self._doubted.add(name)

    def access(self, name: str) -> Access | None:
        return self._access.get(name)

    def fault(self, name: str) -> str | None:
        return self._ledger_faults.get(name) or self.backoffs.get(name, Backoff()).fault

    def count(self, machines: Sequence[QueuedMachine], choices: Mapping[str, Choice], now: float) -> None:
        """Begin a cycle's count toward the caps, and charge what has been used."""
        self._submitted.clear()
        self._pending = Counter(machine.target for machine in machines if machine.is_waiting)
        remote = defaultdict[str, list[QueuedMachine]](list)
        for machine in machines:
            if machine.target != LOCAL:
                remote[machine.target].append(machine)
        self._ledger_faults, self._cycles = {}, self._cycles + 1
        for name in set(registry.names()) - {LOCAL}:
            try:
                self._charge(name, remote[name], now)
                if self._cycles % _SWEEP_CYCLES == 1:
                    types = {each for each, choice in choices.items() if name in choice.leaves()}
                    types |= {machine.machinetype for machine in remote[name]}
                    staging.sweep(stage_of(registry.load(name)), types, {m.id for m in remote[name]})
            except (VacuumError, OSError) as error:
                self._ledger_faults[name] = str(error)

    def affordable(self, target: Target, core_hours: float) -> float:
        """How many more machines fit in the allocation, if all of them run to their limit."""
        if target.core_hours is None:
            return math.inf
        return max(0, (target.core_hours - self._committed[target.name]) // core_hours)

    def pending_room(self, target: Target) -> float:
        return max(0, (target.max_pending or math.inf) - self._pending[target.name])

    def cycle_room(self, target: Target) -> float:
        return (target.max_per_cycle or math.inf) - self._submitted[target.name]

    def add(self, name: str, count: int, core_hours: float) -> None:
        self._pending[name] += count
        self._submitted[name] += count
        self._committed[name] += count * core_hours

    def _charge(self, name: str, machines: list[QueuedMachine], now: float) -> None:
        used, promised = {}, 0.0
        for machine in machines:
            hours = machine.processors * machine.seconds(now) / 3600
            if machine.started:
                used[f"{machine.id} {machine.submitted}"] = hours
            if machine.is_waiting or machine.phase is Phase.RUNNING:
                promised += max(0, machine.processors * machine.limit_seconds / 3600 - hours)
        self._committed[name] = charge(name, used).core_hours + promised

    def _is_due(self, target: Target) -> bool:
        name = target.name
        if self._checked.setdefault(name, target) != target:
            self._forget(name)
        if name in self._attempts or time.time() < self.backoffs.get(name, Backoff()).until:
            return False
        access = self._access.get(name)
        return access is None or name in self._doubted or not access.tarball.exists()

    def _begin(self, target: Target) -> Future[Access]:
        self._doubted.discard(target.name)
        self._checked[target.name] = target
        self._attempts[target.name] = in_background(open_access, target)
        return self._attempts[target.name]

    def _forget(self, name: str) -> None:
        for record in (self._checked, self._attempts, self._access, self.backoffs):
            record.pop(name, None)
