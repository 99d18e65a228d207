"""`target_share`: which of the waiting machines gets the next free slot.

The negotiator shares the pool among accounting groups. Within one, the schedd starts the job with the highest
priority, so the type that is furthest below its share gets that. No slot is kept empty for anyone.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from vacuum.config.schema import MachineType
from vacuum.pressure.machines import Phase, QueuedMachine

_TOP = 1000
_STEPS_PER_DOUBLING = 8  # Coarse enough that a machine's end seldom changes any job's priority.


def new_priorities(
    machinetypes: Mapping[str, MachineType], machines: Iterable[QueuedMachine]
) -> dict[int, list[str]]:
    """The routed copies whose priority should change, by their new priority."""
    processors, waiting = Counter[str](), defaultdict[str, list[QueuedMachine]](list)
    for machine in machines:
        if machine.phase is Phase.RUNNING:
            processors[machine.machinetype] += machine.processors
        elif machine.phase is Phase.ROUTED and machine.machinetype in machinetypes:
            waiting[machine.machinetype].append(machine)
    rivals = Counter(machinetypes[name].htcondor_accounting_group for name in waiting)

    changes = defaultdict[int, list[str]](list)
    for name, queued in waiting.items():
        machinetype = machinetypes[name]
        if rivals[machinetype.htcondor_accounting_group] == 1 or not machinetype.target_share:
            continue
        # Each job is ranked by the type's size once it has started, so one round of matches is shared too.
        queued.sort(key=lambda machine: (-machine.priority, machine.since))
        for place, machine in enumerate(queued):
            size = processors[name] + (place + 0.5) * machinetype.min_processors
            priority = max(2, _TOP - round(_STEPS_PER_DOUBLING * math.log2(size / machinetype.target_share)))
            if priority != machine.priority:
                changes[priority].append(machine.copy_id)
    return changes
