"""Single probes while a type is dry, growth once one has found work, and starts on demand with a hint."""

import math
from collections.abc import Sequence
from enum import StrEnum, auto

from msgspec import Struct, field
from msgspec.structs import replace

from vacuum.config.schema import MachineType
from vacuum.policy import hints
from vacuum.policy.evidence import FRESH_SECONDS, Evidence, observe
from vacuum.policy.lifetimes import dry_life
from vacuum.policy.nodes import Record, judge
from vacuum.policy.runs import Run, started_by
from vacuum.policy.steps import FIRST_STEP, Bursts

LONGEST_BACKOFF_SECONDS = 3600
_ROUTE_SECONDS = 300  # The router throttles no route in its first 600 s.


class Mode(StrEnum):
    DRY = auto()
    FAILING = auto()
    WORKING = auto()
    HINTED = auto()


class Memory(Struct, frozen=True):
    mode: Mode = Mode.DRY
    evidence: Evidence = field(default_factory=Evidence)
    bursts: Bursts = field(default_factory=Bursts)
    credit: hints.Credit = field(default_factory=hints.Credit)
    nodes: dict[str, Record] = {}
    last_start: float = 0
    failed_probes: int = 0
    generation: int = 0
    """Of the route. A new one has no throttle."""
    routed_at: float = 0
    has_failures: bool = False
    """Since this generation began, so that the router may be throttling it. A job that it gave up is one."""

    def bad_nodes(self, now: float) -> list[str]:
        return sorted(node for node, record in self.nodes.items() if record.is_bad(now))

    def suspect_nodes(self) -> list[str]:
        worked_at = self.evidence.worked_at
        return sorted(node for node, record in self.nodes.items() if record.is_suspect(worked_at))


class Decision(Struct, frozen=True):
    memory: Memory
    waiting: int
    """How many machines should be waiting for a slot."""
    next_probe: float | None = None


def decide(
    rules: MachineType,
    memory: Memory,
    running: Sequence[Run],
    ended: Sequence[Run],
    now: float,
    hint: hints.Hint | None = None,
) -> Decision:
    """`running` is oldest first, and `ended` holds the machines that have ended since the last decision."""
    if hint and now - hint.time > hints.STALE_SECONDS:
        hint = None
    memory = _learn(rules, memory, running, ended, now, hint)
    evidence, next_probe = memory.evidence, None
    young = len(running) - started_by(running, evidence.worked_at)
    if memory.mode is Mode.HINTED and hint:
        waiting = _on_demand(rules, memory, running, hint, now)
    elif memory.mode is Mode.WORKING:
        proven = memory.bursts.size(running, evidence.worked_at)
        verdict = dry_life(evidence.dry_lifetimes, rules.fizzle_seconds).verdict_seconds
        step = memory.bursts.step(proven, evidence.fresh, verdict) if evidence.proofs else 0
        waiting = max(rules.htcondor_idle_jobs, step) - young
    else:
        next_probe = _next_probe(rules, memory)
        waiting = int(not young and now >= next_probe)
    room = min(rules.htcondor_max_idle_jobs, rules.htcondor_max_machines - len(running))
    return Decision(memory, max(0, min(waiting, room)), next_probe)


def _learn(
    rules: MachineType,
    past: Memory,
    running: Sequence[Run],
    ended: Sequence[Run],
    now: float,
    hint: hints.Hint | None,
) -> Memory:
    evidence, records = past.evidence, past.nodes
    last_start = max([past.last_start, *(run.started for run in (*running[-1:], *ended))])
    has_failures = past.has_failures or not all(run.has_worked for run in ended)
    if ended or records:
        records = judge(records, running, ended, evidence.worked_at, now)
        if bad := {node for node, record in records.items() if record.is_bad(now)}:
            ended = [run for run in ended if run.node not in bad]
            evidence = replace(evidence, strikes=tuple(s for s in evidence.strikes if s.node not in bad))
    evidence = observe(evidence, running, ended, rules.fizzle_seconds, now)
    credit = hints.assess(past.credit, hint, evidence, now) if hint else past.credit

    if evidence.is_failing(running):
        mode = Mode.FAILING
    elif hint and credit.trust is not hints.Trust.BROKEN:
        mode = Mode.HINTED
    elif evidence.worked_at > evidence.dry_at and (
        evidence.proofs or started_by(running, evidence.worked_at)
    ):
        mode = Mode.WORKING
    else:
        mode = Mode.DRY

    bursts = past.bursts
    if evidence.proofs and bursts.began < evidence.dry_at:
        bursts = bursts.next(evidence.dry_at)
    bursts = bursts.seeing(running, now - evidence.proof_seconds(rules.fizzle_seconds))
    failed_probes = 0
    if mode is Mode.FAILING:
        is_last = any(run.is_error and run.started == last_start for run in ended)
        failed_probes = past.failed_probes + is_last
    memory = Memory(
        mode, evidence, bursts, credit, records, last_start, failed_probes,
        past.generation, past.routed_at, has_failures,
    )  # fmt: skip
    if (
        has_failures
        and evidence.proofs
        and mode is not Mode.FAILING
        and now - past.routed_at >= _ROUTE_SECONDS
    ):
        return replace(memory, generation=past.generation + 1, routed_at=now, has_failures=False)
    return memory


def _next_probe(rules: MachineType, memory: Memory) -> float:
    if memory.mode is Mode.FAILING:
        doubled = max(1, rules.backoff_seconds) << min(20, max(0, memory.failed_probes - 1))
        return memory.last_start + max(rules.backoff_seconds, min(doubled, LONGEST_BACKOFF_SECONDS))
    # If the last machine had work, its success is only too old to act on.
    had_work = memory.evidence.worked_at > memory.evidence.dry_at
    return memory.last_start + (0 if had_work else rules.backoff_seconds)


def _on_demand(
    rules: MachineType, memory: Memory, running: Sequence[Run], hint: hints.Hint, now: float
) -> int:
    quiet = now - max(memory.last_start, memory.credit.since)
    if not hint.tasks:
        return int(quiet >= max(hints.AUDIT_SECONDS, rules.backoff_seconds))
    # The hint still counts the tasks of machines that were too young to have taken them.
    settled = started_by(running, hint.time - memory.evidence.proof_seconds(rules.fizzle_seconds))
    wanted = math.ceil(hint.tasks / rules.min_processors)
    if memory.credit.trust is hints.Trust.UNTRIED:
        wanted = min(wanted, FIRST_STEP)
    wanted -= len(running) - settled
    # In a full pool, a long queue would all start in vain when the work ends and the slots come free.
    return wanted if quiet < FRESH_SECONDS else min(wanted, rules.htcondor_idle_jobs)
