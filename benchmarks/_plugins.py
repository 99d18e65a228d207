"""Timing a plugin that is called as the starter calls it. All files are in memory."""

import os
import shutil
import time
from pathlib import Path

from tests.support.commands import run
from tests.transfer import servers
from tests.transfer.globus_service import TOKEN_FILE, GlobusService
from tests.transfer.plugins import fill, write_infile

WORK = servers.open_directory(Path("/srv/benchmark"))
SANDBOX = WORK / "sandbox"


def measure(plugin, pairs, *options, **environment):
    """Seconds, and the peak resident size in MB by GNU time."""
    if not options:
        shutil.rmtree(SANDBOX, ignore_errors=True)
        SANDBOX.mkdir()
    write_infile(WORK / "in", pairs)
    command = [plugin, "-infile", WORK / "in", "-outfile", WORK / "out", *options]
    began = time.perf_counter()
    result = run("time", "-f", "%M", *command, env=os.environ | environment)
    return time.perf_counter() - began, int(result.stderr.split()[-1]) * 1024 / 1e6


def download(plugin, url, names, **environment):
    return measure(plugin, [(f"{url}/{name}", SANDBOX / name) for name in names], **environment)


def stand_in(name):
    service = GlobusService(WORK / name, WORK)
    service.environment["_CONDOR_CREDS"] = str(fill(WORK / "creds", {"globus.use": TOKEN_FILE}))
    return service
