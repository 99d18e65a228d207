"""A startd cron task: advertise the machine models that work on this node, and why others do not."""

from vacuum.account import find_account
from vacuum.classads import string_expression
from vacuum.errors import VacuumError
from vacuum.machine.runtimes import RUNTIMES, runtime_class


def main() -> None:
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
    print("- update:true")
