"""Validate the access to a target, and put the bundle there unless the site has it."""

import base64
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

from msgspec import Struct

from vacuum.errors import VacuumError
from vacuum.targets import credentials
from vacuum.targets.registry import PLAIN_PATH, Target, directory_of
from vacuum.targets.survey import READY

START_SCRIPT = Path(__file__).with_name("start.sh")

_DEFAULT_DIRECTORY = ".htcondor-vacuum"
_MISSING = 75
_CHECK_SECONDS = 120
_INSTALL_SECONDS = 1800


class Access(Struct, frozen=True):
    """What a job needs in order to run at a target."""

    tarball: Path
    cache: str
    """The site's directory of bundles."""
    stage: Path
    """Holds the jobs' inputs and outputs on this host."""

    @property
    def bundle_id(self) -> str:
        return self.tarball.name.removesuffix(".tar.gz")


def stage_of(target: Target) -> Path:
    """A local batch system transfers no files, so its nodes must see this directory."""
    if target.batch and not target.login:
        return _directory(target) / "stage" / socket.gethostname() / target.name
    return directory_of(target.name) / "stage"


def open_access(target: Target) -> Access:
    """Can take minutes. The cause of a failure is one line."""
    if target.schedd and target.pool:
        _ping_schedd(target.schedd, target.pool)
        return Access(_tarball(), target.directory or ".", stage_of(target))
    if target.login:
        login = _run(["ssh", credentials.alias(target), "true"], _CHECK_SECONDS)
        if login.returncode:
            raise VacuumError(f"cannot log in to {target.login}: {_cause(login)}")
    tarball = _tarball()
    result = _survey(target, tarball, upload=False)
    if result.returncode == _MISSING:
        result = _survey(target, tarball, upload=True)
    if not (ready := re.search(rf"^{READY}(.*)/\w+$", result.stdout, re.MULTILINE)):
        raise VacuumError(_cause(result))
    if not re.fullmatch(PLAIN_PATH, ready[1], re.ASCII):
        raise VacuumError(f"HTCondor cannot use the path {ready[1]!r}; choose another --directory")
    return Access(tarball, ready[1], stage_of(target))


def _directory(target: Target) -> Path:
    return Path(target.directory) if target.directory else credentials.home() / _DEFAULT_DIRECTORY


def _tarball() -> Path:
    result = _run([sys.executable, "-Pm", "vacuum.targets.packing"], _INSTALL_SECONDS)
    if result.returncode:
        raise VacuumError(f"cannot make the bundle: {_cause(result)}")
    return Path(result.stdout.splitlines()[-1])


def _survey(target: Target, tarball: Path, *, upload: bool) -> subprocess.CompletedProcess[str]:
    words = [tarball.name.removesuffix(".tar.gz"), "-" if upload else "none"]
    words += ["vacuum.targets.survey", target.batch or ""]
    if target.login:
        # One line with one pair of quotes, which any login shell passes on. HTCondor uses `bash -l` too.
        script = f"""'eval "$(echo {base64.b64encode(START_SCRIPT.read_bytes()).decode()} | base64 -d)"'"""
        command = ["ssh", credentials.alias(target), "/bin/bash", "-l", "-c", script, "start.sh"]
        command.append(target.directory or _DEFAULT_DIRECTORY)
    else:
        command = ["sh", str(START_SCRIPT), str(_directory(target))]
    if upload:
        return _run(command + words, _INSTALL_SECONDS, tarball)
    return _run(command + words, _CHECK_SECONDS)


def _ping_schedd(schedd: str, pool: str) -> None:
    result = _run(["condor_ping", "-verbose", "-pool", pool, "-name", schedd, "-type", "schedd", "WRITE"], 60)
    if result.returncode or not re.search(r"Authorized:\s+TRUE", result.stdout):
        raise VacuumError(f"cannot submit to {schedd} in {pool}: {' '.join(result.stdout.split())[:300]}")


def _run(
    command: list[str], seconds: int, stdin: Path = Path(os.devnull)
) -> subprocess.CompletedProcess[str]:
    try:
        with stdin.open("rb") as stream:
            return subprocess.run(
                command,
                stdin=stream,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd="/",
                text=True,
                errors="replace",
                timeout=seconds,
                check=False,
            )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, f"no answer in {seconds} seconds")
    except FileNotFoundError as error:
        raise VacuumError(f"{error.filename} is missing") from None


def _cause(result: subprocess.CompletedProcess[str]) -> str:
    lines = result.stdout.strip().splitlines() or [f"exit status {result.returncode}"]
    return "".join(filter(str.isprintable, lines[-1]))[:300]
