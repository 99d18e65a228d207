"""The one module that talks to the schedd."""

import contextlib
import time
from collections.abc import Collection, Iterator, Mapping

import classad2
import htcondor2

from vacuum import site
from vacuum.classads import string_expression
from vacuum.errors import VacuumError
from vacuum.pressure.endings import Ad
from vacuum.pressure.machines import ATTRIBUTES, QueuedMachine, machines_from

OURS = f'Owner == "{site.ACCOUNT}" && VacuumMachineType isnt undefined'


class Queue:
    """The local schedd's queue. A failed call raises VacuumError, and never reads as an empty queue."""

    def __init__(self) -> None:
        with talking("find the schedd"):
            self._schedd = htcondor2.Schedd()

    @property
    def uid_domain(self) -> str:
        return str(htcondor2.param["UID_DOMAIN"])

    @property
    def poll_seconds(self) -> int:
        """How long a remote job's status can be out of date."""
        return int(htcondor2.param.get("GRIDMANAGER_JOB_PROBE_INTERVAL", 60))

    def machines(self, machinetype: str | None = None) -> list[QueuedMachine]:
        constraint = (
            f"{OURS} && VacuumMachineType == {string_expression(machinetype)}" if machinetype else OURS
        )
        with talking("query the schedd"):
            return machines_from(self._schedd.query(constraint, ATTRIBUTES, callback=dict))

    def copy_of(self, source_id: str) -> classad2.ClassAd | None:
        with talking("query the schedd"):
            return next(iter(self._schedd.query(f'{OURS} && RoutedFromJobId == "{source_id}"')), None)

    def jobs_at(self, target: str) -> int:
        constraint = f"{OURS} && VacuumTarget == {string_expression(target)} && JobStatus != 4"
        with talking("query the schedd"):
            return len(self._schedd.query(constraint, ["ClusterId"]))

    def uncollected(self) -> list[Ad]:
        """Remote copies that have ended, and that the router will not finish until they have an outcome."""
        constraint = f"{OURS} && GridResource isnt undefined && JobStatus == 4 && JobFinishedHookDone == 0"
        attributes = "ClusterId ProcId Iwd Out QDate JobStartDate EnteredCurrentStatus".split()
        with talking("query the schedd"):
            return list(self._schedd.query(constraint, attributes, callback=dict))

    def finish(self, copy_id: str, attributes: Mapping[str, str]) -> None:
        with talking("edit jobs in the schedd"):
            for attribute, expression in {**attributes, "JobFinishedHookDone": str(int(time.time()))}.items():
                self._edit([copy_id], attribute, expression)

    def submit(self, description: dict[str, str], count: int) -> None:
        with talking("submit to the schedd"):
            self._schedd.submit(htcondor2.Submit(description), count=count)

    def withdraw(self, ids: Collection[str]) -> None:
        """Remove waiting machines, but spare any that has started since the last query."""
        if not ids:
            return
        copies = f'{OURS} && stringListMember(RoutedFromJobId, "{",".join(ids)}")'
        with talking("remove jobs from the schedd"):
            self._remove(f"{copies} && JobStatus == 1 && (NumShadowStarts ?: 0) == 0", "no longer wanted")
            started = self._schedd.query(f"{copies} && JobStatus != 3", ["RoutedFromJobId"])
            self._remove(sorted(set(ids) - {ad["RoutedFromJobId"] for ad in started}), "no longer wanted")

    def retire(self, machines: Collection[QueuedMachine]) -> None:
        """Remove stranded machines, with their outcomes in both jobs, for the history and the report."""
        with talking("remove jobs from the schedd"):
            for machine in machines:
                if machine.started:  # The router may not have copied it yet.
                    self._edit([machine.id], "JobStartDate", str(machine.started))
                if machine.outcome:
                    jobs = [job for job in (machine.id, machine.copy_id) if job]
                    self._edit(jobs, "ChirpShutdownCode", str(machine.outcome.code))
                    self._edit(jobs, "ChirpShutdownMessage", string_expression(machine.outcome.text))
            self._remove([machine.id for machine in machines], "a machine runs once")

    def dismiss(self, ids: Collection[str], reason: str) -> None:
        """Stop running machines. The router removes their copies."""
        with talking("remove jobs from the schedd"):
            self._remove(list(ids), reason)

    def purge(self, type_pattern: str, reason: str) -> int:
        """Remove every job of the types that match, and return how many have not left the queue yet."""
        jobs = f"{OURS} && regexp({string_expression(type_pattern)}, VacuumMachineType)"
        with talking("remove jobs from the schedd"):
            self._remove(f"{jobs} && JobStatus != 3", reason)
            return len(self._schedd.query(jobs, ["ClusterId"]))

    def acknowledge(self, ids: Collection[str]) -> None:
        with talking("edit jobs in the schedd"):
            self._edit(list(ids), "VacuumCounted", "true")

    def prioritise(self, ids_by_priority: dict[int, list[str]]) -> None:
        with talking("edit jobs in the schedd"):
            for priority, ids in ids_by_priority.items():
                self._edit(ids, "JobPrio", str(priority))

    def _edit(self, ids: list[str], attribute: str, expression: str) -> None:
        if ids:
            self._schedd.edit(ids, attribute, expression)

    def _remove(self, jobs: str | list[str], reason: str) -> None:
        if jobs:
            self._schedd.act(htcondor2.JobAction.Remove, jobs, f"vacuum: {reason}")


@contextlib.contextmanager
def talking(action: str) -> Iterator[None]:
    try:
        yield
    except htcondor2.HTCondorException as error:
        raise VacuumError(f"cannot {action}: {' '.join(str(error).split())}") from error
