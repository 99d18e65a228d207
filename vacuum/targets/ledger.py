"""The core-hours that machines have used at a target."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.targets.registry import directory_of


class Ledger(msgspec.Struct, frozen=True):
    version: Literal[1] = 1
    closed: float = 0
    open: dict[str, float] = {}
    """By machine, while it is in the queue. So seeing one twice never charges it twice."""

    @property
    def core_hours(self) -> float:
        return self.closed + sum(self.open.values())


def load_ledger(name: str) -> Ledger:
    path = directory_of(name) / "usage.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Ledger)
    except FileNotFoundError:
        return Ledger()
    except msgspec.DecodeError as error:
        raise VacuumError(f"{path} is damaged; delete it to count core-hours from 0: {error}") from error


def charge(name: str, used: Mapping[str, float]) -> Ledger:
    """`used` has the core-hours so far of each of the target's machines that is in the queue."""
    past = load_ledger(name)
    left = sum(hours for machine, hours in past.open.items() if machine not in used)
    if (ledger := Ledger(closed=past.closed + left, open=dict(used))) != past:
        content = msgspec.json.encode(ledger)
        write_atomically(directory_of(name) / "usage.json", content, mode=0o644, durable=True)
    return ledger
