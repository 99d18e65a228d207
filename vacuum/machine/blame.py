"""Whose fault it is when a machine cannot run."""

from vacuum.errors import VacuumError
from vacuum.outcome import Outcome, outcome_of


class ExperimentError(VacuumError):
    """What the experiment supplied is at fault, so no other node would do better."""


def blame(error: Exception) -> Outcome:
    """Anything that is not known to be the experiment's fault is the node's."""
    if isinstance(error, ExperimentError):
        return outcome_of(600, f"Experiment fault: {error}")
    cause = str(error) if isinstance(error, VacuumError | OSError) else repr(error)
    return outcome_of(500, f"Node fault: {cause}")
