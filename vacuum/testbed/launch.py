"""Start a command in a fresh testbed, from the host."""

import os
import re
import shutil
import signal
import subprocess
import sys

from vacuum.errors import VacuumError
from vacuum.testbed import project, rootfs

_PASSED_ON = ("TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES", "CI", "TZ")


def launch(command: list[str], *, pool: bool, test_tools: bool) -> int:
    """Run the command in private namespaces and return its exit status. Nothing outlives this process."""
    _check_host()
    try:
        # Spark is half a gigabyte, so it comes only with `-m slow`.
        is_slow = any(re.search(r"(?<!not )\bslow\b", word) for word in command)
        rootfs.ensure(test_tools=test_tools, slow=is_slow)
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | {
            "PATH": "/opt/vacuum/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/root",
            "LANG": "C.UTF-8",
            "VACUUM_TESTBED_CACHE": str(rootfs.CACHE),
            "VACUUM_TESTBED_CONDOR": rootfs.CONDOR_RELEASE,
        }
        enter = [
            rootfs.HERE / "enter.sh",
            project.CHECKOUT or rootfs.CACHE,
            project.installable(rootfs.CACHE),
        ]
        inside = ["python", "-Pm", "vacuum.testbed.inside", "pool" if pool else "no-pool", *command]
        namespaces = [*rootfs.UNSHARE, "--net", "--uts", "--ipc"]
        return subprocess.call([*namespaces, "sh", "-eu", *enter, *inside], env=environment, umask=0o022)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _check_host() -> None:
    if sys.platform != "linux":
        raise VacuumError("the testbed needs Linux, for its namespaces")
    if os.geteuid() != 0:
        raise VacuumError("the testbed needs root, to give the pool its own accounts: run this with sudo")
    for program in ("unshare", "setpriv", "pivot_root"):
        if not shutil.which(program):
            raise VacuumError(f"the testbed needs {program}, which is part of util-linux")
    if not (rootfs.ROOTFS.is_dir() or shutil.which("apt-get") or shutil.which("debootstrap")):
        raise VacuumError("the testbed needs debootstrap, to build its root filesystem")
    probe = subprocess.run([*rootfs.UNSHARE, "--net", "true"], capture_output=True, text=True, check=False)
    if probe.returncode:
        raise VacuumError(f"the testbed needs mount, network and PID namespaces: {probe.stderr.strip()}")
