"""A Debian guest from `vacuum image build`, with the real cloud-init and rsyslog."""

import json
import subprocess

import pytest

from tests.support.commands import run, vacuum, wait_for
from tests.support.pool import outcome
from tests.vm.guests import PATIENCE, debian_guest
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

pytestmark = [pytest.mark.vm, pytest.mark.timeout(1500)]

TEMPLATE = """Content-Type: multipart/mixed; boundary="==part=="
MIME-Version: 1.0

--==part==
Content-Type: text/cloud-config

bootcmd: [logger the earliest command]
write_files: [{path: /etc/queue, content: '##user_data_option_queue##'}]

--==part==
Content-Type: text/x-shellscript

#!/bin/sh
logger the first line
echo 200 $(cat /etc/queue /opt/answer) $(head -n 1 '/opt/a recipe.toml') \\
    $(wc -l </root/.ssh/authorized_keys) >/m
curl --fail --upload-file /m ##user_data_joboutputs_url##/shutdown_message
logger the last line
sleep 3
poweroff -f

--==part==--
"""


@pytest.fixture(scope="module")
def pool(start_pool):
    pool = start_pool()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", pool.directory / "key", user="user")
    return pool


@pytest.fixture(scope="module")
def machine(pool):
    log, config, template = (pool.directory / name for name in ("central.log", "rsyslog.conf", "user_data"))
    config.write_text(
        f'module(load="imtcp")\ninput(type="imtcp" address="{EXPERIMENT_ADDRESS}" port="601")\n*.* {log}\n'
    )
    template.write_text(TEMPLATE)
    debian = pool.machinetype(
        "debian",
        machine_model="vm-raw",
        root_image=debian_guest(),
        user_data=template,
        user_data_option_queue="RAL",
        root_public_key=pool.directory / "key.pub",
        htcondor_memory=768,
        htcondor_max_machines=1,
        htcondor_idle_jobs=1,
    )
    settings = {"allow_emulation": "true", "central_syslog": f"@@{EXPERIMENT_ADDRESS}:601"}
    with subprocess.Popen(["rsyslogd", "-n", "-iNONE", "-f", config]) as logger:
        try:
            pool.configure(debian, **settings)
            wait_for(lambda: pool.running("debian"))
            pool.configure(debian, draining="yes", **settings)
            ad = wait_for(lambda: pool.ended("debian"), 2 * PATIENCE)[0]
        finally:
            logger.terminate()
    return ad, log.read_text().splitlines()


def test_the_template_and_the_recipe_took_effect(machine):
    assert outcome(machine[0]) == '200 RAL42 suite = "forky" 1'


def test_the_central_syslog_has_the_experiments_first_words(machine):
    ad, lines = machine
    logged = [line.split(" ", 1)[1] for line in lines if " root: the " in line]
    name = f"debian-{ad['ChirpMachineUUID'][:8]}"
    assert logged == [
        f"{name} root: the {words}" for words in ("earliest command", "first line", "last line")
    ]


@pytest.mark.slow
def test_a_user_logs_in_to_a_research_vm(pool):
    (script := pool.directory / "wait.sh").write_text(
        "until [ -e go ]; do sleep 1; done; df --output=source ."
    )
    key, options = pool.directory / "key", {"user": "user", "cwd": pool.directory}
    submit = ("submit", debian_guest(), script, "--allow-emulation", "--memory", 512, "-d", "run", "--json")
    job = json.loads(vacuum(*submit, "--ssh-key", f"{key}.pub", **options).stdout)["job"]
    release = ("ssh", job, "-i", key, "-oBatchMode=yes", "test -e /job/wait.sh && id -un >/job/go")
    wait_for(lambda: vacuum(*release, check=False, **options).returncode == 0, 2 * PATIENCE)
    results = pool.directory / "run/results"
    wait_for(lambda: pool.history(f"ClusterId == {job.split('.')[0]}"), PATIENCE)
    assert (results / "files/go").read_text() == "root\n"
    assert (results / "stdout").read_text().split() == ["Filesystem", "/dev/vdb"]
