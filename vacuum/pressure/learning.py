"""Tell the policy what the queue shows of one type, each outcome once."""

import logging

from vacuum.config.schema import MachineType
from vacuum.policy.backoff import Mode, decide
from vacuum.policy.runs import Run, by_start
from vacuum.pressure.demand import Reading
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.pressure.routes import route_for
from vacuum.pressure.state import TypeState

_MESSAGES_KEPT = 10
_NEWS = {
    Mode.DRY: "no work; probing",
    Mode.FAILING: "machines are failing; probing",
    Mode.WORKING: "found work",
    Mode.HINTED: "following the demand hint",
}

log = logging.getLogger(__name__)


def learn(
    state: TypeState, machinetype: MachineType, machines: list[QueuedMachine], demand: Reading, now: float
) -> int:
    """Update the state, and return how many machines should be waiting."""
    running = [Run(m.started or now, m.node) for m in machines if m.phase is Phase.RUNNING]
    running.sort(key=by_start)
    ended, name, past = _count_outcomes(state, machines), machinetype.name, state.memory
    decision = decide(machinetype, past, running, ended, now, demand.hint)
    if decision.memory.mode != past.mode:
        log.info("%s: %s", name, _NEWS[decision.memory.mode])
    for node in set(decision.memory.bad_nodes(now)).difference(past.bad_nodes(now)):
        log.warning("%s: avoiding %s, where its machines fail though they work elsewhere", name, node)
    if demand.fault and demand.fault != state.hint_fault:
        log.warning("%s: no demand hint: %s", name, demand.fault)
    state.memory, state.next_probe = decision.memory, decision.next_probe
    state.hint, state.hint_fault = demand.hint, demand.fault
    state.route = route_for(machinetype, decision.memory.generation)
    return decision.waiting


def _count_outcomes(state: TypeState, machines: list[QueuedMachine]) -> list[Run]:
    outcomes = [(machine, machine.outcome) for machine in machines if machine.outcome]
    runs = []
    for machine, outcome in sorted(outcomes, key=lambda pair: pair[0].since):
        if machine.id not in state.counted:
            # A target that takes no job backs off by itself, and says nothing of the experiment.
            if machine.started or not machine.is_refused:
                started = machine.started or machine.since
                runs.append(Run(started, machine.node, machine.since, outcome.code_class, machine.is_dropped))
            state.messages = [*state.messages[1 - _MESSAGES_KEPT :], (machine.since, str(outcome))]
            state.outcomes[outcome.code_class] = state.outcomes.get(outcome.code_class, 0) + 1
    state.counted = {machine.id for machine, _ in outcomes}
    return runs
