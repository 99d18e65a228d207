"""One cycle: read the queue, ask the policy, and make the queue match."""

import functools
import logging
import time
from collections import defaultdict
from pathlib import Path

from vacuum.clusters.store import is_cluster_type
from vacuum.config.load import Config
from vacuum.config.schema import MachineType, Settings
from vacuum.errors import VacuumError
from vacuum.pressure import jobs
from vacuum.pressure.avoidance import avoiding
from vacuum.pressure.demand import Demand
from vacuum.pressure.learning import learn
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.pressure.remote.collection import collect
from vacuum.pressure.remote.description import remote_description
from vacuum.pressure.remote.dispatch import Dispatch
from vacuum.pressure.remote.sites import Sites
from vacuum.pressure.schedd import Queue
from vacuum.pressure.shares import new_priorities
from vacuum.pressure.specs import Specs
from vacuum.pressure.state import TypeState, load_state, save_state
from vacuum.targets import LOCAL, registry, staging

_POLLS_UNTIL_SEEN = 3

log = logging.getLogger(__name__)


class Pressure:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._specs = Specs(directory / "private")
        self._demand = Demand()
        self.state = load_state(directory)
        self._sites = Sites(self.state.targets)

    def cycle(self, config: Config, patience: float) -> None:
        """`patience` is how long to wait for templates."""
        supplies = self._specs.refresh(list(config.machinetypes.values()), config.settings, patience)
        self._demand.refresh(config.machinetypes.values(), patience)
        choices, unknown = _choices(config)
        remote = {
            name: target
            for choice in choices.values()
            for name, target in choice.leaves().items()
            if name != LOCAL
        }
        self._sites.refresh(remote, config.settings.htcondor_cycle_seconds, patience)
        queue, now = Queue(), time.time()
        if registry.names() != [LOCAL]:
            collect(queue, now)
        machines = queue.machines()
        self._sites.count(machines, choices, now)
        by_type = defaultdict[str, list[QueuedMachine]](list)
        for machine in machines:
            by_type[machine.machinetype].append(machine)

        wanted, faults, dispatches, undecided = {}, {}, {}, set()
        for name, machinetype in config.machinetypes.items():
            state = self.state.types.setdefault(name, TypeState())
            if name in choices:
                dispatches[name] = Dispatch(machinetype, choices[name], state, self._sites, now)
                dispatches[name].observe(by_type[name], config.settings.htcondor_cycle_seconds)
            allowed = learn(state, machinetype, by_type[name], self._demand.reading(name), now)
            state.closed = why_closed(machinetype, config.settings, now)
            state.target_fault = unknown.get(name) or dispatches[name].fault
            state.is_ready = supplies[name].ready and not state.target_fault
            faults[name] = state.target_fault or supplies[name].fault
            # Machines keep their places, in a remote queue above all, while no new ones can be added.
            if not state.closed and (supplies[name].is_pending or self._demand.reading(name).is_pending):
                undecided.add(name)
            elif supplies[name].ready and not state.closed and name in dispatches:
                wanted[name] = allowed
        for name, problem in config.broken.items():
            self.state.types.setdefault(name, TypeState())
            faults[name] = f"{problem.place}: {problem.message}"
        # While the config has errors, a missing type may only have a misspelt header.
        for name in self.state.types.keys() - faults.keys():
            if not by_type[name] and (is_cluster_type(name) or not config.errors):
                del self.state.types[name]
                self._specs.forget(name)

        # Saved first, so that no outcome leaves the queue uncounted.
        self.state.cycled_at, self.state.cycle_seconds = now, config.settings.htcondor_cycle_seconds
        save_state(self._directory, self.state)
        queue.acknowledge([machine.id for machine in machines if machine.unacknowledged])
        queue.retire([machine for machine in machines if machine.phase is Phase.STRANDED])
        queue.prioritise(new_priorities(config.machinetypes, machines))
        for name in by_type.keys() - wanted.keys() - undecided:
            queue.withdraw([machine.id for machine in _waiting(by_type[name])])
        for name, count in wanted.items():
            try:
                self._match(queue, dispatches[name], config.settings, _waiting(by_type[name]), count)
            except (VacuumError, OSError) as error:  # One type's jobs may be refused, and the others' taken.
                faults[name], self.state.types[name].is_ready = str(error), False
        self._note(faults)

    def _match(
        self, queue: Queue, dispatch: Dispatch, settings: Settings, waiting: list[QueuedMachine], count: int
    ) -> None:
        descriptions = self._describe(queue, dispatch, settings)
        digests = {target: jobs.digest_of(description) for target, description in descriptions.items()}
        current = [
            m for m in waiting if m.target in dispatch.targets and digests.get(m.target, m.digest) == m.digest
        ]
        current.sort(key=lambda machine: (machine.phase is Phase.GATED, machine.since))
        kept, added = dispatch.plan(current, count)
        # A remote job may be running long before that is seen here, above all one that was only just sent.
        unsure = time.time() - _POLLS_UNTIL_SEEN * queue.poll_seconds
        kept += [
            m for m in current[count:] if m.target != LOCAL and m.phase is Phase.ROUTED and m.since > unsure
        ]
        kept_ids = {machine.id for machine in kept}
        queue.withdraw([machine.id for machine in waiting if machine.id not in kept_ids])
        for target, number in added.items():
            queue.submit(descriptions[target], number)
            log.info("%s: submitted %d%s", dispatch.type.name, number, f" for {target}" * (target != LOCAL))

    def _describe(self, queue: Queue, dispatch: Dispatch, settings: Settings) -> dict[str, dict[str, str]]:
        """The type's jobs, for each of its targets that is known to work."""
        machinetype, spec_file = dispatch.type, self._specs.path(dispatch.type.name)
        local = jobs.describe(machinetype, settings, spec_file, queue.uid_domain)
        descriptions = {LOCAL: avoiding(local, self.state.types[machinetype.name].memory, machinetype)}
        for name, target in dispatch.targets.items():
            if access := self._sites.access(name):
                staging.stage(access.stage / machinetype.name, spec_file)
                descriptions[name] = remote_description(local, machinetype, target, access)
        return descriptions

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


def _choices(config: Config) -> tuple[dict[str, registry.Choice], dict[str, str]]:
    """Each type's targets, or else what is wrong with them."""
    choices, faults, resolve = {}, {}, functools.cache(registry.resolve)
    for name, machinetype in config.machinetypes.items():
        try:
            choices[name] = resolve(
                machinetype.htcondor_target_order, machinetype.htcondor_targets or (LOCAL,)
            )
        except VacuumError as error:
            faults[name] = f"htcondor_targets: {error}"
    return choices, faults


def _waiting(machines: list[QueuedMachine]) -> list[QueuedMachine]:
    return [machine for machine in machines if machine.is_waiting]
