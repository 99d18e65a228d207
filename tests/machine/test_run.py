"""`vacuum run`, which is the supervisor with no pool."""

import signal
import subprocess
import time

import pytest

from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.pool import section


@pytest.fixture(params=["process", "singularity"])
def configure(request, public_path, image):
    def configure(script, settings="", **keys):
        (public_path / "pilot").write_text(f'#!/bin/sh\nmessage="$JOBOUTPUTS/shutdown_message"\n{script}\n')
        defaults = {"machine_model": request.param, "root_image": image, "user_data": "pilot"}
        (public_path / "a.conf").write_text(
            f"[settings]\n{settings}\n" + section("machinetype a", **defaults | keys)
        )
        return ["run", "a", "--config", public_path]

    return configure


@pytest.mark.parametrize(
    ("script", "keys", "expected", "status"),
    [
        ('echo 200 Done >"$message"', {}, "200 Done", 0),
        ('printf "301 Idle\\r\\nmore" >"$message"', {}, "301 Idle", 0),
        ('printf "500 a\\033[2Jb" >"$message"', {}, "500 a [2Jb", 5),
        ('echo 2000 >"$message"', {}, "600 Malformed shutdown message: 2000", 6),
        ('ln -s /etc/passwd "$message"', {}, "600 Malformed shutdown message: not a readable file", 6),
        ('mkfifo "$message"', {}, "600 Malformed shutdown message: not a readable file", 6),
        ('touch "$message"', {}, "300 Fizzled after", 0),
        ("true", {"fizzle_seconds": 0}, "200 Ended after", 0),
        ("exit 9", {"fizzle_seconds": 0}, "700 Ended after", 7),
        ('echo 200 Done >"$message"; sleep 60', {"max_wallclock_seconds": 2}, "200 Done", 0),
        (
            'for _ in $(seq 8); do touch "$JOBOUTPUTS/beat"; sleep 0.5; done; echo 200 Alive >"$message"',
            {"heartbeat_file": "beat", "heartbeat_seconds": 3, "fizzle_seconds": 2},
            "200 Alive",
            0,
        ),
    ],
)
def test_it_ends_by_printing_the_outcome(configure, script, keys, expected, status):
    result = vacuum(*configure(script, **keys), check=False)
    assert result.stdout.startswith(expected)
    assert (result.returncode, result.stderr) == (status, "")


def test_the_features_describe_the_machine(configure):
    script = """for file in ##user_data_machinefeatures_url##/* ##user_data_jobfeatures_url##/*; do
        echo "feature ${file##*/} $(cat "$file")"; done"""
    settings = "hs06_per_processor = 10.5\nmachinefeatures_option_rack = b 7"
    command = configure(script, settings, htcondor_cpus=4, mb_per_processor=1000, max_wallclock_seconds=3600)
    lines = vacuum(*command, "--console").stderr.splitlines()
    features = dict(line.split(" ", 2)[1:] for line in lines if line.startswith("feature"))
    start = int(features["jobstart_secs"])
    expected = {
        "total_cpu": "4",
        "allocated_cpu": "4",
        "hs06": "42.0",
        "hs06_job": "42.0",
        "max_rss_bytes": str(4000 * 2**20),
        "wall_limit_secs": "3600",
        "cpu_limit_secs": "14400",
        "shutdowntime": str(start + 3600),
        "shutdowntime_job": str(start + 3600),
        "grace_secs": "30",
        "rack": "b 7",
    }
    assert {key: features[key] for key in expected} == expected
    assert time.time() - 60 < start <= time.time()


def test_a_stop_request_moves_the_deadline_and_gives_the_guest_its_grace(configure):
    script = """trap 'sleep 1; echo left $(($(cat "$JOBFEATURES/shutdowntime_job") - $(date +%s))); exit' TERM
        sleep 633 & wait"""
    command = ["vacuum", *configure(script, grace_seconds=20), "--console"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as machine:
        wait_for(lambda: processes("^sleep 633"))
        machine.send_signal(signal.SIGTERM)
        output, console = machine.communicate(timeout=15)
    assert output == "100 Stopped at the host's request\n"
    assert 10 < int(console.split()[-1]) < 20


def test_nothing_outlives_the_machine(configure):
    vacuum(*configure("sleep 644 & sleep 0.2"))
    assert wait_for(lambda: not processes("^sleep 644"), 5)


@pytest.mark.parametrize("configure", ["singularity"], indirect=True)
def test_a_packed_image_runs_with_awkward_paths_as_text(configure, image, public_path):
    packed = public_path / "an image, $(packed).sif"
    run("apptainer", "build", packed, image)
    script = 'touch "/a,b:c/file" && echo 200 $(hostname) $(id -u) >"$message"'
    result = vacuum(*configure(script, root_image=packed, tmp_binds="/a,b:c"))
    code, hostname, uid = result.stdout.split()
    assert (code, hostname[:2], uid) == ("200", "a-", run("id", "-u", "vacuum").stdout.strip())
