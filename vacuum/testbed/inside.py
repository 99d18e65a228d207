"""The testbed's first process: start the pool if asked, then become the command."""

import os
import sys

from vacuum.errors import VacuumError
from vacuum.testbed.pool import Pool

_, mode, *command = sys.argv
try:
    if mode == "pool":
        Pool().start()
    os.execvp(command[0], command)
except VacuumError as error:
    sys.exit(f"Error: {error}")
except OSError as error:
    sys.exit(f"Error: cannot run {command[0]}: {error.strerror}")
