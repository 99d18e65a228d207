"""What the pressure script has learned. Anyone may read it, and losing it only means probing again."""

import logging
from pathlib import Path

import msgspec

from jobrouter.routes import Route
from vacuum.files import write_atomically
from vacuum.policy.backoff import Memory
from vacuum.policy.hints import Hint
from vacuum.targets.standing import Backoff, Standing

STATE_FILE = "state.json"
ROUTES_FILE = "routes.json"

log = logging.getLogger(__name__)


class TypeState(msgspec.Struct):
    memory: Memory = msgspec.field(default_factory=Memory)
    route: Route | None = None
    counted: set[str] = set()
    """Ended machines that are in `memory` and still in the queue."""
    messages: list[tuple[int, str]] = []
    """The latest shutdown messages, with their times."""
    fault: str | None = None
    is_ready: bool = False
    """Its template is there and its jobs are accepted, whatever the fault."""
    closed: str | None = None
    """What in the config keeps it from starting machines."""
    next_probe: float | None = None
    hint: Hint | None = None
    hint_fault: str | None = None
    outcomes: dict[int, int] = {}
    """How many machines have ended, by the first digit of their code."""
    targets: dict[str, Standing] = {}
    target_fault: str | None = None
    """Why none of its targets takes new machines."""


class State(msgspec.Struct):
    types: dict[str, TypeState] = {}
    cycled_at: float = 0
    cycle_seconds: int = 10
    targets: dict[str, Backoff] = {}
    """Those that cannot be used at all."""

    def notes_on(self, target: str, now: float) -> list[str]:
        """What keeps machines from a target."""
        if down := self.targets.get(target):
            return [f"{down.fault}; next try in {max(0, down.until - now):.0f} s"]
        notes = {
            name: state.targets[target].note(now)
            for name, state in self.types.items()
            if target in state.targets
        }
        return [f"{name}: {note}" for name, note in sorted(notes.items()) if note]

    def is_stale(self, now: float) -> bool:
        return now - self.cycled_at > 3 * self.cycle_seconds + 30


def load_state(directory: Path) -> State:
    try:
        return msgspec.json.decode((directory / STATE_FILE).read_bytes(), type=State)
    except FileNotFoundError:
        return State()
    except msgspec.DecodeError as error:
        log.warning("%s is damaged, so every type starts with a probe: %s", directory / STATE_FILE, error)
        return State()


def save_state(directory: Path, state: State) -> None:
    write_atomically(directory / STATE_FILE, msgspec.json.encode(state), mode=0o644)
    routes = [type_state.route for _, type_state in sorted(state.types.items()) if type_state.route]
    request, content = directory / ROUTES_FILE, msgspec.json.encode(routes)
    if not request.exists() or request.read_bytes() != content:
        write_atomically(request, content, mode=0o644)
