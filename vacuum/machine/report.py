"""Put a machine's outcome, and other facts, into its job ad."""

import contextlib
import sys
from collections.abc import Mapping

from vacuum.classads import string_expression
from vacuum.machine.chirp import config_file, connect
from vacuum.machine.sandbox import Sandbox
from vacuum.outcome import Outcome

_MAX_EXPRESSION_BYTES = 993  # The starter's limit.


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
    """The starter sends these on with its next update."""
    if not config_file():
        return
    try:
        with connect() as starter:
            for name, expression in expressions.items():
                starter.call("set_job_attr_delayed", name, expression)
    except OSError as error:
        print(f"cannot update the job ad: {error}", file=sys.stderr)
