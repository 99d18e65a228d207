"""Models of a site, for comparing back-off policies without waiting a week."""

from collections.abc import Callable

from vacuum.config.schema import MachineType
from vacuum.simulation.condor import Router2015, Vacuum
from vacuum.simulation.peers import Vac, Vcycle
from vacuum.simulation.site import Manager, Site

POLICIES: dict[str, Callable[[Site], Manager]] = {
    "vacuum": Vacuum,
    "vcycle": Vcycle,
    "vac": Vac,
    "router-2015": Router2015,
}

EXAMPLE = MachineType(name="example", backoff_seconds=600, htcondor_failure_rate_threshold=1 / 600)
"""The machine type of a simulation that is given no config."""
