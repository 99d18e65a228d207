"""The one thing that holds a machine type back."""

from msgspec import Struct

from vacuum.config.schema import MachineType
from vacuum.policy.backoff import Mode
from vacuum.policy.hints import Trust
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.pressure.schedd import Queue
from vacuum.pressure.state import State, TypeState
from vacuum.status import pool
from vacuum.targets import LOCAL
from vacuum.times import clock

type Reason = tuple[str, str]


class Explanation(Struct, frozen=True):
    machinetype: str
    cause: str
    """One word, for scripts."""
    detail: str
    running: int
    next_probe: float | None
    notes: list[str]
    messages: list[tuple[int, str]]


def explain(machinetype: MachineType, state: State, now: float) -> Explanation:
    known = state.types.get(machinetype.name, TypeState())
    if state.is_stale(now):
        machines = []
        last = f"since {clock(state.cycled_at)}" if state.cycled_at else "yet"
        reason = "pressure", f"the pressure script has finished no cycle {last}; see its log"
    else:
        machines = (queue := Queue()).machines(machinetype.name)
        obstacle = _in_config(known) or _in_queue(queue, known, machines, now)
        reason = obstacle or _in_policy(machinetype, known, machines, now)
    running = sum(machine.phase is Phase.RUNNING for machine in machines)
    return Explanation(
        machinetype.name, *reason, running, known.next_probe, _notes(known, now), known.messages
    )


def _in_config(state: TypeState) -> Reason | None:
    if state.closed:
        return "draining" if "draining" in state.closed else "closed", state.closed
    if state.target_fault:
        return "target", state.target_fault
    if state.fault and not state.is_ready:
        return "template", state.fault
    return None


def _in_queue(queue: Queue, state: TypeState, machines: list[QueuedMachine], now: float) -> Reason | None:
    if routed := [machine for machine in machines if machine.phase is Phase.ROUTED]:
        if (oldest := min(routed, key=lambda machine: machine.since)).target != LOCAL:
            return "remote-queue", f"machines wait at {oldest.target}, the first since {clock(oldest.since)}"
        if (job := queue.copy_of(oldest.id)) is not None:
            return pool.why_unmatched(job)
    gated = [machine.since for machine in machines if machine.phase is Phase.GATED]
    if gated and now - min(gated) > pool.routing_seconds():
        return pool.why_gated(state.route, has_failed=any(text >= "300" for _, text in state.messages))
    return ("nothing", "machines are on their way through the router") if gated else None


def _in_policy(rules: MachineType, state: TypeState, machines: list[QueuedMachine], now: float) -> Reason:
    evidence, mode = state.memory.evidence, state.memory.mode
    # To the policy, a machine runs until its outcome has been counted.
    starts = [machine.started for machine in machines if machine.started and machine.id not in state.counted]
    if len(starts) >= rules.htcondor_max_machines:
        return "limit", f"htcondor_max_machines is {rules.htcondor_max_machines}"
    if mode is Mode.HINTED and state.hint:
        return "demand", f"its hint says that {state.hint.tasks} tasks are waiting"
    if young := [start for start in starts if start > evidence.worked_at]:
        proven = clock(min(young) + evidence.proof_seconds(rules.fizzle_seconds))
        what = "a probe is" if len(young) == 1 else f"{len(young)} new machines are"
        return "proving", f"{what} running; more follow if there is work, which shows by {proven}"
    if mode is Mode.WORKING:
        return "nothing", "it has work"
    if mode is Mode.FAILING:
        cause = "machines are failing"
    elif state.messages and not state.messages[-1][1].startswith(("2", "3")):
        cause = "the last machine did not show whether there is work"
    else:
        cause = "the last machine found no work"
    return "backoff", f"{cause}; the next probe is due at {clock(max(now, state.next_probe or 0))}"


def _notes(state: TypeState, now: float) -> list[str]:
    memory = state.memory
    notes = [
        f"avoiding the node {node} until {clock(memory.nodes[node].avoided_until)}: machines fail only there"
        for node in memory.bad_nodes(now)
    ]
    if not state.target_fault:
        notes += [
            f"target {name}: {note}" for name, each in state.targets.items() if (note := each.note(now))
        ]
    if state.hint_fault:
        notes.append(f"no demand hint: {state.hint_fault}")
    elif state.hint and memory.credit.trust is Trust.BROKEN:
        notes.append("ignoring the demand hint, which machines have contradicted")
    if state.fault and state.is_ready:
        notes.append(state.fault)
    return notes
