"""A one-host HTCondor pool at the packaged paths, with the vacuum installed as an admin would install it."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from vacuum import install, site
from vacuum.errors import VacuumError

EXPERIMENT_ADDRESS = "198.51.100.1"
"""Where experiments' servers listen. Guests can reach neither loopback nor the pool's own address."""

LOG = Path("/var/log/condor")
_STATE = (
    LOG,
    Path("/var/spool/condor"),
    Path("/var/lib/condor/execute"),
    Path("/run/condor"),
    Path("/run/lock/condor"),
)


class Pool:
    """`site_config` is HTCondor config that the site had before it installed the vacuum."""

    def __init__(self, site_config: str = "") -> None:
        self._site_config = site_config
        self._master: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        # Starting wipes the queue and the history.
        if os.uname().nodename != "testbed.example.org":
            raise VacuumError("the throwaway pool runs only in the testbed; use scripts/testbed")
        for directory in (*_STATE, site.STATE_DIR, site.LOG_DIR):
            shutil.rmtree(directory, ignore_errors=True)
        for directory in _STATE:
            directory.mkdir(parents=True)
            shutil.chown(directory, "condor", "condor")
        (install.CONDOR_CONFIG_DIR / "10-testbed.conf").write_text(
            Path(__file__).with_name("pool.conf").read_text()
        )
        (install.CONDOR_CONFIG_DIR / "50-site.conf").write_text(self._site_config)
        for step in install.plan(install.ROLES, install.CONDOR_CONFIG_DIR):
            step.apply()
        self._master = subprocess.Popen(
            ["condor_master", "-f"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._await(
            "a slot", lambda: _prints("condor_status", "-const", "VacuumModels isnt undefined", "-af", "Name")
        )
        self._await("the schedd", lambda: _prints("condor_status", "-schedd", "-af", "Name"))

    def stop(self) -> None:
        if self._master:
            self._master.send_signal(signal.SIGQUIT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._master.wait(60)
            self._master.kill()
            self._master = None

    def _await(self, what: str, is_there: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 90
        while not is_there():
            if time.monotonic() > deadline or self._master is None or self._master.poll() is not None:
                logs = [log for log in (LOG / "MasterLog", LOG / "StartLog") if log.exists()]
                ends = [line for log in logs for line in log.read_text().splitlines()[-5:]]
                raise VacuumError("\n".join([f"the pool did not come up with {what}", *ends]))
            time.sleep(0.2)


def _prints(*command: str) -> bool:
    return bool(subprocess.run(command, capture_output=True, check=False).stdout.strip())
