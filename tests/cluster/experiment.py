"""An experiment's own HTCondor pool: real daemons under an ordinary account, with tokens alone."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support import manual
from tests.support.commands import run, wait_for
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

CONFIG = """
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_CONFIG_FILE =
LOCAL_CONFIG_DIR =
LOG = $(LOCAL_DIR)/log
LOCK = $(LOG)
RUN = $(LOG)
SPOOL = $(LOCAL_DIR)/spool
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD
COLLECTOR_HOST = $(NETWORK_INTERFACE):$(SHARED_PORT_PORT)
ENABLE_IPV6 = false
BIND_ALL_INTERFACES = false
TRUST_DOMAIN = vo
UID_DOMAIN = vo
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
SEC_CLIENT_AUTHENTICATION_METHODS = IDTOKENS
SEC_TOKEN_DIRECTORY = $(LOCAL_DIR)/tokens
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(LOCAL_DIR)/key
ALLOW_READ = *@vo
ALLOW_WRITE = user@vo
ALLOW_DAEMON = user@vo
ALLOW_NEGOTIATOR = user@vo
ALLOW_ADMINISTRATOR = user@vo
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
NEGOTIATOR_MIN_INTERVAL = 1
SCHEDD_INTERVAL = 2
SCHEDD_MIN_INTERVAL = 1
"""


class ExperimentPool:
    def __init__(self, port=9700):
        self.address = f"{EXPERIMENT_ADDRESS}:{port}"
        self.directory = Path(tempfile.mkdtemp(dir="/srv"))
        self.directory.chmod(0o755)
        for name in ("log", "spool", "tokens", "jobs"):
            (self.directory / name).mkdir()
        (self.directory / "key").write_text(os.urandom(32).hex())
        (self.directory / "key").chmod(0o600)
        knobs = f"LOCAL_DIR = {self.directory}\nNETWORK_INTERFACE = {EXPERIMENT_ADDRESS}\n"
        knobs += manual.block("experiments", "ALLOW_ADVERTISE_STARTD")
        (self.directory / "config").write_text(f"{knobs}SHARED_PORT_PORT = {port}{CONFIG}")
        run("chown", "-R", "user:", self.directory)
        self._environment = os.environ | {
            "CONDOR_CONFIG": str(self.directory / "config"),
            "HOME": "/home/user",
        }
        self.run("condor_token_create", "-identity", "user@vo", "-token", "own")
        self._master = subprocess.Popen(
            ["condor_master", "-f"],
            env=self._environment,
            user="user",
            group="user",
            extra_groups=[],
            cwd="/",
        )
        wait_for(lambda: self.run("condor_status", "-schedd", "-af", "Name", check=False).stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._master.send_signal(signal.SIGQUIT)
        self._master.wait(60)
        shutil.rmtree(self.directory)

    def run(self, *command, **options):
        return run(*command, user="user", env=self._environment, **options)

    def token_file(self, name="glidein"):
        path = self.directory / f"{name}.token"
        names = {"glidein": name, "DOMAIN": "vo", "example.token": path}
        self.run("sh", "-ec", manual.command("experiments", "condor_token_create", names))
        return path

    def forged_token_file(self):
        """For the right pool and identity, with another signature."""
        path = self.directory / "forged.token"
        path.write_text(self.token_file().read_text().rpartition(".")[0] + "." + "A" * 43)
        return path

    def submit(self, name, script, count=1, more=""):
        """Job N prints to the file that `output(name, N)` reads."""
        jobs = self.directory / "jobs"
        (jobs / f"{name}.sh").write_text(f"#!/bin/sh\n{script}\n")
        description = f"""
            initialdir = {jobs}
            executable = {jobs}/{name}.sh
            output = {name}.$(Process).out
            error = {name}.$(Process).out
            request_memory = 100
            {more}
            queue {count}
        """
        self.run("condor_submit", input=description)

    def output(self, name, number=0):
        path = self.directory / "jobs" / f"{name}.{number}.out"
        return wait_for(lambda: path.exists() and path.read_text().strip(), 120)

    def ads(self, *command):
        return json.loads(self.run(*command, "-json").stdout.strip() or "[]")

    def slots(self, machinetype):
        constraint = f'PartitionableSlot && regexp("@{machinetype}-", Name)'
        return self.ads("condor_status", "-constraint", constraint)
