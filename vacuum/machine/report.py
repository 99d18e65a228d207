"""Put a machine's outcome into its job ad."""

import contextlib
import os
import socket
import sys
from collections.abc import Mapping
from pathlib import Path

from vacuum.classads import string_expression
from vacuum.errors import VacuumError
from vacuum.machine.sandbox import Sandbox
from vacuum.outcome import Outcome, outcome_of

_MAX_EXPRESSION_BYTES = 993  # The starter's limit.


def node_fault(error: Exception) -> Outcome:
    cause = str(error) if isinstance(error, VacuumError | OSError) else repr(error)
    return outcome_of(500, f"Node fault: {cause}")


def report(sandbox: Sandbox, outcome: Outcome) -> None:
    """Never fails, since the exit code still carries the outcome's class."""
    with contextlib.suppress(OSError):  # The disk may be full.
        sandbox.save_outcome(outcome)
    text = outcome.text
    while len(string_expression(text).encode()) > _MAX_EXPRESSION_BYTES:
        text = text[:-10]
    # The router copies only Chirp* attributes back to the source job, where its failure test looks.
    chirp({"ChirpShutdownCode": str(outcome.code), "ChirpShutdownMessage": string_expression(text)})


def chirp(expressions: Mapping[str, str]) -> None:
    """What `condor_chirp set_job_attr_delayed` does; distributions disagree on where that program is."""
    if not (config := os.environ.get("_CONDOR_CHIRP_CONFIG")):
        return  # There is no starter.
    commands = [f"set_job_attr_delayed {name} {_escaped(value)}" for name, value in expressions.items()]
    try:
        host, port, cookie = Path(config).read_text().split()
        with (
            socket.create_connection((host, int(port)), timeout=20) as starter,
            starter.makefile("rb") as replies,
        ):
            for command in (f"cookie {cookie}", *commands):
                starter.sendall(f"{command}\n".encode())
                replies.readline()
    except OSError as error:
        print(f"cannot update the job ad: {error}", file=sys.stderr)


def _escaped(word: str) -> str:
    return word.replace("\\", "\\\\").replace(" ", "\\ ")
