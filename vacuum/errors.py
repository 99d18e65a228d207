"""The one exception that is shown to people."""


class VacuumError(Exception):
    """A fault that its message explains in full, so that no traceback is needed."""
