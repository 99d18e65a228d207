"""One cycle: read the queue, ask the policy, and make the queue match."""

import logging
import time
from collections import defaultdict
from pathlib import Path

from vacuum.config.load import Config
from vacuum.config.schema import MachineType, Settings
from vacuum.errors import VacuumError
from vacuum.pressure import jobs
from vacuum.pressure.avoidance import avoiding
from vacuum.pressure.demand import Demand
from vacuum.pressure.learning import learn
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.pressure.schedd import Queue
from vacuum.pressure.shares import new_priorities
from vacuum.pressure.specs import Specs
from vacuum.pressure.state import TypeState, load_state, save_state

log = logging.getLogger(__name__)


class Pressure:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._specs = Specs(directory / "private")
        self._demand = Demand()
        self.state = load_state(directory)

    def cycle(self, config: Config, patience: float) -> None:
        """`patience` is how long to wait for templates."""
        supplies = self._specs.refresh(list(config.machinetypes.values()), config.settings, patience)
        self._demand.refresh(config.machinetypes.values(), patience)
        queue, now = Queue(), time.time()
        machines = queue.machines()
        by_type = defaultdict[str, list[QueuedMachine]](list)
        for machine in machines:
            by_type[machine.machinetype].append(machine)

        wanted, faults = {}, {}
        for name, machinetype in config.machinetypes.items():
            state = self.state.types.setdefault(name, TypeState())
            allowed = learn(state, machinetype, by_type[name], self._demand.reading(name), now)
            state.closed = why_closed(machinetype, config.settings, now)
            state.is_ready = supplies[name].ready
            may_start = state.is_ready and not state.closed
            wanted[name], faults[name] = allowed if may_start else 0, supplies[name].fault
        for name, problem in config.broken.items():
            self.state.types.setdefault(name, TypeState())
            faults[name] = f"{problem.place}: {problem.message}"
        # While the config has errors, a missing type may only have a misspelt header.
        for name in [] if config.errors else self.state.types.keys() - faults.keys():
            if not by_type[name]:
                del self.state.types[name]
                self._specs.forget(name)

        # Saved first, so that no outcome leaves the queue uncounted.
        self.state.cycled_at, self.state.cycle_seconds = now, config.settings.htcondor_cycle_seconds
        save_state(self._directory, self.state)
        queue.acknowledge([machine.id for machine in machines if machine.unacknowledged])
        queue.retire([machine for machine in machines if machine.phase is Phase.STRANDED])
        queue.prioritise(new_priorities(config.machinetypes, machines))
        for name in by_type.keys() - wanted.keys():
            queue.withdraw([machine.id for machine in _waiting(by_type[name])])
        for name, count in wanted.items():
            try:
                self._match(queue, config.machinetypes[name], config.settings, _waiting(by_type[name]), count)
            except VacuumError as error:  # The schedd may refuse one type's jobs and take the others'.
                faults[name], self.state.types[name].is_ready = str(error), False
        self._note(faults)

    def _match(
        self,
        queue: Queue,
        machinetype: MachineType,
        settings: Settings,
        waiting: list[QueuedMachine],
        count: int,
    ) -> None:
        description = jobs.describe(
            machinetype, settings, self._specs.path(machinetype.name), queue.uid_domain
        )
        description = avoiding(description, self.state.types[machinetype.name].memory, machinetype)
        digest = jobs.digest_of(description)
        current = [machine for machine in waiting if machine.digest == digest]
        current.sort(key=lambda machine: (machine.phase is Phase.GATED, machine.since))
        kept = {machine.id for machine in current[:count]}
        queue.withdraw([machine.id for machine in waiting if machine.id not in kept])
        if missing := count - len(kept):
            queue.submit(description, missing)
            log.info("%s: submitted %d", machinetype.name, missing)

    def _note(self, faults: dict[str, str | None]) -> None:
        changed = {name: fault for name, fault in faults.items() if fault != self.state.types[name].fault}
        for name, fault in changed.items():
            self.state.types[name].fault = fault
            log.log(
                logging.WARNING if fault else logging.INFO, "%s: %s", name, fault or "the fault has cleared"
            )
        if changed:
            save_state(self._directory, self.state)


def why_closed(machinetype: MachineType, settings: Settings, now: float) -> str | None:
    """What in the config keeps this type from starting machines."""
    if settings.draining:
        return "the site is draining"
    if settings.shutdown_time and now + machinetype.min_wallclock_seconds >= settings.shutdown_time:
        return "shutdown_time is nearer than min_wallclock_seconds"
    return None if machinetype.target_share else "target_share is 0"


def _waiting(machines: list[QueuedMachine]) -> list[QueuedMachine]:
    return [machine for machine in machines if machine.phase in (Phase.GATED, Phase.ROUTED)]
