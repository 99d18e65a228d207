"""One row per machine type, from the queue and the pressure script's state."""

import time
from collections import Counter

from msgspec import Struct
from rich.table import Table
from rich.text import Text

from vacuum.policy.backoff import Mode
from vacuum.pressure.machines import Phase, QueuedMachine
from vacuum.pressure.state import State, TypeState


class Row(Struct, frozen=True):
    machinetype: str
    state: str
    running: int
    routed: int
    gated: int
    last_message: str
    fault: str | None


def overview(state: State, machines: list[QueuedMachine]) -> list[Row]:
    counts = Counter((machine.machinetype, machine.phase) for machine in machines)
    return [
        Row(
            machinetype=name,
            state=_state(type_state),
            running=counts[name, Phase.RUNNING],
            routed=counts[name, Phase.ROUTED],
            gated=counts[name, Phase.GATED],
            last_message=type_state.messages[-1][1] if type_state.messages else "",
            fault=type_state.fault,
        )
        for name, type_state in sorted(state.types.items())
    ]


def as_table(rows: list[Row]) -> Table:
    table = Table("type", "state", "running", "waiting", "last message", box=None)
    for row in rows:
        cells = (
            row.machinetype,
            row.state,
            row.running,
            row.routed + row.gated,
            row.fault or row.last_message,
        )
        table.add_row(*(Text(str(cell)) for cell in cells))  # A message is text, never markup.
    return table


def _state(state: TypeState) -> str:
    if state.closed:
        return "closed"
    if state.memory.mode is Mode.WORKING:
        return "has work"
    if state.memory.mode is Mode.HINTED and state.hint:
        return f"{state.hint.tasks} tasks hinted"
    wait = (state.next_probe or 0) - time.time()
    return f"probe in {wait:.0f} s" if wait > 0 else "probing"
