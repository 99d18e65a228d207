"""The testbed's pool, seen as its admin sees it."""

import json
import tempfile
from pathlib import Path

from tests.support.commands import run, wait_for
from vacuum import site
from vacuum.files import write_atomically
from vacuum.pressure.state import load_state
from vacuum.testbed.pool import Pool

CONFIG = Path("/etc/vacuum.conf")
PRINT_FORMAT = "/etc/condor/vacuum.cpf"


def section(name, **keys):
    return f"[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())


def outcome(ad):
    return f"{ad['ChirpShutdownCode']} {ad['ChirpShutdownMessage']}"


def condor_version():
    """The daemons' version, which need not be the library's."""
    return tuple(map(int, run("condor_version").stdout.split()[1].split(".")))


class SitePool(Pool):
    def start(self):
        CONFIG.unlink(missing_ok=True)
        self.directory = Path(tempfile.mkdtemp(dir="/srv"))  # A job has a /tmp of its own.
        self.directory.chmod(0o777)
        super().start()

    def machinetype(self, name, script=None, **keys):
        """A section whose guest is a shell script, by default a plain process that is probed once."""
        if script is not None:
            keys["user_data"] = self.directory / f"{name}.sh"
            keys["user_data"].write_text(
                f'#!/bin/sh\nsay() {{ printf %s "$*" >"$JOBOUTPUTS/shutdown_message"; }}\n{script}\n'
            )
        return section(f"machinetype {name}", **{"machine_model": "process", "backoff_seconds": 3600} | keys)

    def configure(self, *sections, path=CONFIG, **settings):
        text = section("settings", **{"htcondor_cycle_seconds": 1} | settings) + "".join(sections)
        write_atomically(path, text.encode(), mode=0o644)

    def queue(self, constraint="true"):
        return _ads("condor_q", "-allusers", "-constraint", constraint)

    def history(self, constraint="true"):
        return _ads("condor_history", "-constraint", constraint)

    def running(self, name):
        """The routed copies that run now."""
        return self.queue(
            f'VacuumMachineType == "{name}" && RoutedFromJobId isnt undefined && JobStatus == 2'
        )

    def ended(self, name):
        """The routed copies that have run and left the queue, oldest first."""
        ads = self.history(
            f'VacuumMachineType == "{name}" && RoutedFromJobId isnt undefined && JobStartDate > 0'
        )
        # A schedd that is killed just after it has written a job's history writes it again.
        return sorted({ad["GlobalJobId"]: ad for ad in ads}.values(), key=lambda ad: ad["ClusterId"])

    def first_ended(self, name):
        return wait_for(lambda: self.ended(name))[0]

    def state(self, name):
        return load_state(site.PRESSURE_DIR).types.get(name)

    def routes(self):
        return run("condor_config_val", "JOB_ROUTER_ROUTE_NAMES", check=False).stdout.split()

    def submit(self, description, user="user"):
        return run(
            "condor_submit", "-terse", user=user, input=f"initialdir = {self.directory}\n{description}"
        ).stdout


def snapshot():
    columns = "VacuumMachineType RoutedFromJobId JobStatus JobStartDate ShutdownCode ShutdownMessage"
    script = f"""for list in 'condor_q -allusers' condor_history
        do $list -limit 30 -af:jh {columns} HoldReason; done
        condor_status -pr /etc/condor/vacuum-nodes.cpf; vacuum status
        tail -n 20 {site.LOG_DIR}/*.log"""
    return run("sh", "-c", script, check=False).stdout


def _ads(*command):
    return json.loads(run(*command, "-json").stdout.strip() or "[]")
