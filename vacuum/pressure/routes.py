"""A machine type's route."""

from jobrouter.routes import Route
from vacuum.config.schema import MachineType


def route_for(machinetype: MachineType, generation: int) -> Route:
    return Route(
        machinetype=machinetype.name,
        generation=generation,
        failure_rate_threshold=machinetype.htcondor_failure_rate_threshold,
        max_jobs=machinetype.htcondor_max_machines,
        max_idle_jobs=machinetype.htcondor_max_idle_jobs,
    )
