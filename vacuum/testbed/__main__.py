"""`python -m vacuum.testbed [--no-pool] CMD...`, which is what the scripts in a checkout run."""

import argparse
import sys

from vacuum.errors import VacuumError
from vacuum.testbed.launch import launch

parser = argparse.ArgumentParser(
    prog="testbed", description="Run a command beside a throwaway HTCondor pool."
)
parser.add_argument("--no-pool", action="store_true", help="do not start the HTCondor daemons")
parser.add_argument("--no-test-tools", action="store_true", help="install only what the demo needs")
parser.add_argument("command", nargs=argparse.REMAINDER)
arguments = parser.parse_args()
if not arguments.command:
    parser.error("name a command to run, such as condor_status or bash")
try:
    sys.exit(launch(arguments.command, pool=not arguments.no_pool, test_tools=not arguments.no_test_tools))
except VacuumError as error:
    sys.exit(f"Error: {error}")
