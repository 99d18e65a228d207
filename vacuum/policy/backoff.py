"""Single probes while a type is dry, and growth once a probe has found work."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from vacuum.config.schema import MachineType

FIRST_STEP = 100
GROWTH = 10


class Run(Struct, frozen=True, array_like=True):
    started: float
    ended: float | None = None
    code: int | None = None


class Memory(Struct, frozen=True):
    failed_at: float = 0
    last_start: float = 0
    worked_at: float = 0
    is_open: bool = False
    generation: int = 0


class Decision(Struct, frozen=True):
    memory: Memory
    waiting: int
    next_probe: float | None = None


def decide(
    rules: MachineType, memory: Memory, running: Sequence[Run], ended: Sequence[Run], now: float
) -> Decision:
    """`ended` holds the machines that have ended since the last decision."""
    proven = [run.started for run in running if now - run.started >= rules.fizzle_seconds]
    young = len(running) - len(proven)
    worked = [run.started for run in ended if (run.code or 0) // 100 == 2]
    failed_at = max([memory.failed_at, *(run.started for run in ended if (run.code or 0) >= 300)])
    worked_at = max([memory.worked_at, *proven, *worked])
    is_open = worked_at > failed_at
    memory = replace(
        memory,
        failed_at=failed_at,
        worked_at=worked_at,
        last_start=max([memory.last_start, *(run.started for run in (*running, *ended))]),
        is_open=is_open,
        generation=memory.generation + (is_open and not memory.is_open),
    )
    if is_open:
        allowance = max(rules.htcondor_idle_jobs, GROWTH * len(proven))
        return Decision(memory, max(0, min(allowance - young, rules.htcondor_max_idle_jobs)))
    next_probe = memory.last_start + rules.backoff_seconds
    return Decision(memory, int(not young and now >= next_probe), next_probe)
