"""The testbed, started from within the testbed."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import processes, run, wait_for

pytestmark = pytest.mark.pool

TESTBED = Path(__file__).parents[2] / "scripts/testbed"


def test_a_command_runs_in_the_checkout_beside_a_pool_and_leaves_no_trace():
    result = run(TESTBED, "sh", "-c", "pwd; condor_status -af Machine; touch /etc/trace; exit 7", check=False)
    assert (result.returncode, result.stdout) == (7, f"{TESTBED.parents[1]}\ntestbed.example.org\n")
    assert not Path("/etc/trace").exists()


def test_the_master_does_not_tune_the_hosts_kernel():
    assert run(TESTBED, "sh", "-c", "ls /var/log/condor | grep -ci tuning", check=False).stdout == "0\n"


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_testbed_leaves_no_process_or_mount(interruption):
    mounts, daemons = Path("/proc/self/mounts").read_text(), processes("^condor_")
    # A test run that a script starts in the background inherits an ignored SIGINT.
    with subprocess.Popen(["env", "--default-signal=INT", TESTBED, "sleep", "655"]) as testbed:
        wait_for(lambda: processes("^sleep 655"))
        testbed.send_signal(interruption)
    wait_for(lambda: not processes("sleep 655") and processes("^condor_") == daemons, 10)
    assert Path("/proc/self/mounts").read_text() == mounts


def test_it_says_that_it_needs_root():
    result = run("python", "-Pm", "vacuum.testbed", "true", user="user", check=False)
    assert result.returncode == 1
    assert "the testbed needs root" in result.stderr


def test_it_refuses_a_release_that_it_does_not_know():
    result = run(TESTBED, "true", env=os.environ | {"VACUUM_TESTBED_CONDOR": "bookworm"}, check=False)
    assert result.returncode == 1
    assert "must be forky or trixie, not 'bookworm'" in result.stderr
