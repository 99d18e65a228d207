"""How far accounting is behind, from one small file that anyone may read."""

import time
from pathlib import Path

import msgspec

from vacuum import site
from vacuum.files import write_atomically

_FILE = "health.json"
_FORMAT = 1


class Health(msgspec.Struct, frozen=True):
    current_to: float
    """Everything that was in the history by then has left the spool."""
    waiting_jobs: int
    unsent_messages: int
    gaps: int
    set_aside: int
    format: int = _FORMAT

    @property
    def lag_seconds(self) -> float:
        """Keeps growing while accounting is stopped, jobs cannot be published or messages are not sent."""
        return max(0.0, time.time() - self.current_to)


def read_health(directory: Path = site.APEL_DIR) -> Health | None:
    """As the last run left it, or None if there has been none."""
    try:
        health = msgspec.json.decode((directory / _FILE).read_bytes(), type=Health)
    except FileNotFoundError, msgspec.DecodeError:
        return None
    return health if health.format == _FORMAT else None


def save_health(directory: Path, health: Health) -> None:
    write_atomically(directory / _FILE, msgspec.json.encode(health), mode=0o644)
