"""A run with 200 input files and an image of 200 MB; a recipe's file, and a download by ssh, of 10 MB."""

import json
import os
import shutil

from benchmarks._calls import vacuum, write_tree
from tests.support.commands import run, wait_for
from tests.vm.guests import HERE, PATIENCE, small_guests


def calls(pool, directory, scale):
    user = {"user": "user", "cwd": directory}
    write_tree(directory / "data", 200 * scale)
    os.truncate(shutil.copy(small_guests() / "small.raw", directory), 200 * scale * 10**6)
    (directory / "fit.sh").write_text("#!/bin/sh\ncp -r data copy\n")
    job = ("small.raw", "fit.sh", "--input", "data", "--allow-emulation", "--memory", 256)
    yield vacuum("submit", *job, "--requirements", "false", **user)
    run("condor_rm", "user")
    yield vacuum("submit --wait", *job, note="emulated", runs=1, **user)

    recipe = (HERE / "recipe.toml").read_text().replace('= "recipe.toml"', '= "payload"')
    (directory / "debian.toml").write_text(recipe)
    (directory / "payload").write_bytes(os.urandom(10**7 * scale))
    yield vacuum("image build", directory / "debian.toml", runs=1)

    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key", **user)
    (directory / "wait.sh").write_text("sleep 3600")
    job = ("debian.qcow2", "wait.sh", "--allow-emulation", "--memory", 512, "--ssh-key", "key.pub", "--json")
    login = (json.loads(run("vacuum", "submit", *job, **user).stdout)["job"], "-i", "key", "-oBatchMode=yes")
    wait_for(
        lambda: run("vacuum", "ssh", *login, "test -e /job", check=False, **user).returncode == 0,
        3 * PATIENCE,
    )
    yield vacuum("ssh", *login, f"head -c {10**7 * scale} /dev/zero", note="emulated", **user)
    run("condor_rm", "user")
    wait_for(lambda: not pool.queue())
    shutil.rmtree(directory)
