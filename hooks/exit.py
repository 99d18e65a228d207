"""Runs after the supervisor, however that ended.

This is the job's PostCmd. As a JOB_EXIT hook it would make the starter quit before the output transfer
ends, and HTCondor would run the machine again.
"""

import contextlib
import os
import signal
from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.machine.report import report
from vacuum.machine.sandbox import Sandbox
from vacuum.outcome import STOPPED, Outcome
from vacuum.quarantine.close import close


def main() -> None:
    sandbox = Sandbox(Path.cwd())
    number = os.environ.get("_CONDOR_MAINJOB_EXIT_SIGNAL", "?")
    killed = Outcome(700, f"Supervisor killed by signal {number}")
    if number == str(signal.SIGTERM):  # The request to stop came before its handler was in place.
        killed = STOPPED
    with contextlib.suppress(OSError):  # Preparing may have failed before there was an entry.
        sandbox.entry.occupy()
    report(sandbox, sandbox.outcome() or sandbox.guest_message() or killed)
    for secret in (sandbox.spec, sandbox.user_data):
        secret.unlink(missing_ok=True)
    with contextlib.suppress(VacuumError, OSError):  # The sweep tries again.
        close(sandbox.entry, killed)
