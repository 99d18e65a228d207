"""Build the testbed's Debian root filesystem once, and add to it when the project needs more."""

import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.testbed import project

CONDOR_RELEASE = os.environ.get("VACUUM_TESTBED_CONDOR") or "forky"
"""The Debian release whose HTCondor is installed."""

CACHE = Path(os.environ.get("VACUUM_TESTBED_CACHE", "/var/cache/htcondor-vacuum-testbed")).resolve()
if CONDOR_RELEASE == "trixie":
    # A testbed within a testbed is given the name with its suffix.
    CACHE = Path(str(CACHE).removesuffix("-trixie") + "-trixie")
ROOTFS = CACHE / "rootfs"
HERE = Path(__file__).resolve().parent

# SIGKILL to `unshare` ends its PID namespace, and with the last process go the mounts.
UNSHARE = ["setpriv", "--pdeathsig=KILL", "unshare", "--mount", "--pid", "--fork", "--kill-child"]

_PACKAGES = """busybox-static condor iproute2 nftables passt procps python3.15-venv tini
    util-linux-extra""".split()
_MOUNT_AND_CHROOT = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'


def ensure(*, test_tools: bool, slow: bool = False) -> None:
    """Run each build step that this root filesystem has not had yet."""
    if CONDOR_RELEASE not in {"forky", "trixie"}:
        raise VacuumError(f"VACUUM_TESTBED_CONDOR must be forky or trixie, not {CONDOR_RELEASE!r}")
    packages = _PACKAGES + (project.listed_packages() if test_tools else [])
    requirements = project.python_requirements(test_tools=test_tools)
    build = [
        "sh",
        "-c",
        _MOUNT_AND_CHROOT,
        str(ROOTFS),
        "sh",
        "-euc",
        (HERE / "build.sh").read_text(),
        "build",
    ]
    steps = {"Debian's base system": _on_the_host("bootstrap")}
    if CONDOR_RELEASE == "trixie":
        steps["Debian 13 as the source of HTCondor"] = _on_the_host("trixie")
    steps |= {
        "HTCondor and other Debian packages": [*build, "debian", *packages],
        "Python libraries": [*build, "python", project.python_pins(), *requirements],
        "Apptainer": [*build, "apptainer"],
    }
    if test_tools and (guests := project.listed_packages("tests/vm/guest-packages.txt")):
        steps["the test guests' packages"] = [*build, "guests", *guests]
    for name in ["tests"] * test_tools + ["slow"] * slow:
        if specs := project.listed_packages(f"tests/packages/conda/{name}.txt"):
            steps[f"the conda channel {name!r}"] = [*build, "conda", name, *specs]
    (CACHE / "done").mkdir(parents=True, exist_ok=True)
    for title, command in steps.items():
        stamp = CACHE / "done" / hashlib.sha256(shlex.join(command).encode()).hexdigest()
        if stamp.exists():
            continue
        with (CACHE / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not stamp.exists():
                _run_step(title, command)
                stamp.touch()


def _on_the_host(script: str) -> list[str]:
    return ["sh", "-euc", (HERE / f"{script}.sh").read_text(), script, str(ROOTFS)]


def _run_step(title: str, command: list[str]) -> None:
    print(f"testbed: installing {title} (kept in {CACHE})", file=sys.stderr)
    if ROOTFS.is_dir():
        _lend_network_settings()
    log = CACHE / "build.log"
    with log.open("w") as output:
        status = subprocess.call(
            UNSHARE + command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, umask=0o022
        )
    if status:
        last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
        raise VacuumError(f"could not install {title}; {log} ends:\n{last_lines}")


def _lend_network_settings() -> None:
    """Downloads in the root filesystem need the host's resolver and certificate authorities."""
    authorities = os.environ.get("SSL_CERT_FILE", "/etc/ssl/certs/ca-certificates.crt")
    for source, name in [
        ("/etc/resolv.conf", "resolv.conf"),
        ("/etc/hosts", "hosts"),
        (authorities, "host-ca.pem"),
    ]:
        if Path(source).exists():
            shutil.copyfile(source, ROOTFS / "etc" / name)
