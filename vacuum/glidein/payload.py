"""The guest's first process: check the node, play the order's role, and leave a shutdown message."""

import os
import pkgutil
import shutil
import signal
import sys
from pathlib import Path

import msgspec

from vacuum.errors import VacuumError
from vacuum.glidein.checks import check_node
from vacuum.glidein.guest import SIGNALS, Failure, Guest
from vacuum.glidein.order import Launch, Role
from vacuum.outcome import Outcome, outcome_of

_ROLES: dict[Role, str] = {
    "htcondor-worker": "vacuum.glidein.startd:work",
    "htcondor-head": "vacuum.clusters.htcondor:lead",
    "workqueue-worker": "vacuum.clusters.workqueue:work",
    "workqueue-head": "vacuum.clusters.workqueue:lead",
    "spark-worker": "vacuum.clusters.spark:work",
    "spark-head": "vacuum.clusters.spark:lead",
}


def _play(launch: Launch) -> Outcome:
    try:
        guest = Guest(launch)
        try:
            check_node(guest)
            outcome: Outcome = pkgutil.resolve_name(_ROLES[launch.order.role])(guest)
        finally:
            shutil.rmtree(guest.private, ignore_errors=True)
    except Failure as failure:
        return failure.outcome
    except (VacuumError, OSError) as error:
        return outcome_of(500, f"Node fault: {error}")
    except Exception as error:  # With no message, a short run would read as a lack of work.
        return outcome_of(700, f"The payload failed: {error!r}")
    return outcome


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    path = Path(sys.argv[1])
    launch = msgspec.json.decode(path.read_bytes(), type=Launch)
    path.unlink()
    Path(os.environ["JOBOUTPUTS"], "shutdown_message").write_text(str(_play(launch)))


if __name__ == "__main__":
    main()
