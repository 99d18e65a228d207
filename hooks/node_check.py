"""Advertise the machine models that work on this node, and why others do not.

What works depends on the account, so the sweeper runs this as the vacuum account and keeps the result.
The startd's cron task, which runs as `condor`, passes that on with `--last`.
"""

import sys
import time

from vacuum import site
from vacuum.account import find_account
from vacuum.classads import string_expression
from vacuum.errors import VacuumError
from vacuum.machine.runtimes import RUNTIMES, runtime_class
from vacuum.space import free_bytes

LAST_CHECK = site.IMAGE_DIR / "node.ad"
CHECK_SECONDS = 600
_LEAST_FREE_BYTES = 10**9


def main() -> None:
    if sys.argv[1:] == ["--last"]:
        _pass_on()
    else:
        _probe()


def _pass_on() -> None:
    try:
        free = free_bytes(site.QUARANTINE_DIR)
        print(f"VacuumDisk = {free // 1024}")
        if free < _LEAST_FREE_BYTES:
            raise VacuumError(f"less than 1 GB is free in {site.QUARANTINE_DIR}")
        print(_last_check(), end="")
    except (VacuumError, OSError) as error:
        print(f'VacuumModels = ""\nVacuumFaults = {string_expression(str(error))}')
    print("- update:true")


def _last_check() -> str:
    """The master starts the sweeper and the startd together."""
    for _ in range(500):
        if LAST_CHECK.exists() and time.time() - LAST_CHECK.stat().st_mtime < 3 * CHECK_SECONDS:
            return LAST_CHECK.read_text()
        time.sleep(0.1)
    raise VacuumError(f"vacuum-sweeper has not checked this node; see {site.LOG_DIR}/sweeper.log")


def _probe() -> None:
    working, faults = [], []
    for model in RUNTIMES:
        try:
            find_account()
            runtime_class(model).probe()
            working.append(model)
        except (VacuumError, OSError) as error:
            faults.append(f"{model}: {' '.join(str(error).split())}")
    print(f"VacuumModels = {string_expression(','.join(working))}")
    print(f"VacuumFaults = {string_expression('; '.join(faults))}")
