"""Running programs and waiting for things."""

import subprocess
import time


def run(*command, user=None, check=True, **options):
    identity = {"user": user, "group": user, "extra_groups": [], "cwd": "/"} if user else {}
    result = subprocess.run(
        list(map(str, command)), capture_output=True, check=False, **{"text": True} | identity | options
    )
    assert not (check and result.returncode), f"{command} exited with {result.returncode}: {result.stderr}"
    return result


def vacuum(*arguments, **options):
    return run("vacuum", *arguments, **options)


def wait_for(condition, seconds=90):
    """Poll until the condition gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.25)
    return result


def processes(pattern):
    """The ids of this testbed's processes whose command line matches."""
    return [int(pid) for pid in run("pgrep", "-f", pattern, check=False).stdout.split()]
