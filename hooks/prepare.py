"""The starter's PREPARE_JOB hook. Its arguments are the site's own hook, which our keyword has displaced."""

import os
import sys
from pathlib import Path

from vacuum.machine.blame import blame
from vacuum.machine.prepare import prepare_job
from vacuum.machine.sandbox import Sandbox


def main() -> None:
    sandbox = Sandbox(Path.cwd())
    try:
        prepare_job(sandbox)
    except Exception as error:
        # A hook that fails holds the job or sends it to another node, past the gate. This way the
        # supervisor reports the fault as the machine's outcome, and the route counts it.
        sandbox.save_outcome(blame(error))
    if site_hook := sys.argv[1:]:
        os.execv(site_hook[0], site_hook)  # The job ad is still unread on standard input.
