"""Clusters, as their admin and their members see them."""

import json
import pwd
from pathlib import Path

from tests.support.commands import run, vacuum, wait_for
from tests.support.pool import section
from vacuum import site

CHANNEL = "/opt/conda-channel/tests"


def add_account(name):
    try:
        pwd.getpwnam(name)
    except KeyError:
        run("useradd", "--create-home", name)


def start_site(start_pool, site_config=""):
    pool = start_pool(site_config)
    pool.configure()
    wait_for((site.PRESSURE_DIR / "state.json").exists)
    return pool


class Cluster:
    def __init__(self, pool, name, **keys):
        self.pool, self.name, self.file = pool, name, pool.directory / f"{name}.cluster"
        keys = {"middleware": "htcondor", "size": 1, "lifetime": "1h", "members": "user"} | keys
        self.file.write_text(section(f"cluster {name}", **keys))

    def create(self, *options, **keywords):
        return vacuum("cluster", "create", self.file, *options, **keywords)

    def show(self):
        return json.loads(vacuum("cluster", "show", self.name, "--json").stdout)

    def shell(self, script, user="user", **options):
        """Runs in a directory of the member's that stays from one call to the next."""
        home = Path("/home", user)
        script = f"mkdir -p ~/{self.name} && cd ~/{self.name} && {script}"
        environment = {"PATH": "/opt/vacuum/bin:/usr/local/bin:/usr/bin", "HOME": str(home)}
        return vacuum(
            "cluster", "shell", self.name, "--", "sh", "-ec", script, user=user, env=environment, **options
        )

    def jobs(self, part="", more="true"):
        return self.pool.queue(f'regexp("^cluster-{self.name}-.*{part}$", VacuumMachineType) && ({more})')

    def running(self, part):
        return self.jobs(part, "JobStatus == 2 && RoutedFromJobId isnt undefined")

    def slots(self):
        return self.shell("condor_status -constraint PartitionableSlot -af Name").stdout.split()

    def run_job(self, script, user="user"):
        """The job's output, by way of the cluster's own schedd."""
        submit = "condor_submit -terse executable=job.sh output=out error=out -queue 1 </dev/null"
        job = self.shell(f"cat >job.sh; {submit}", user, input=f"#!/bin/sh\n{script}\n").stdout.split()[0]
        wait_for(lambda: self.shell(f"condor_q {job} -af JobStatus", user).stdout.strip() == "4", 120)
        return self.shell(f"condor_transfer_data {job} >/dev/null; cat out", user).stdout.strip()
