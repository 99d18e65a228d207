"""Keep a type's jobs off the nodes where it fails."""

import re
import time

from vacuum.config.schema import MachineType
from vacuum.policy.backoff import Memory
from vacuum.pressure.jobs import stamped

_PATIENCE_SECONDS = 180


def avoiding(description: dict[str, str], memory: Memory, machinetype: MachineType) -> dict[str, str]:
    """A suspect node is still used if no other takes the job soon, since it may be the only one."""
    terms = []
    if bad := memory.bad_nodes(time.time()):
        terms.append(_not_among(bad))
    if suspects := memory.suspect_nodes():
        patience = min(machinetype.backoff_seconds, _PATIENCE_SECONDS)
        terms.append(f"({_not_among(suspects)} || time() - $(SUBMIT_TIME) >= {patience})")
    if not terms:
        return description
    changed = description | {
        "MY.VacuumRequirements": " && ".join([description["MY.VacuumRequirements"], *terms])
    }
    return stamped(changed)


def _not_among(nodes: list[str]) -> str:
    names = ",".join(node for node in nodes if re.fullmatch(r"[\w.@:-]+", node))  # A startd names itself.
    return f'!stringListIMember(splitSlotName(TARGET.Name)[1], "{names}")'
