"""Running a tool whose failure needs no more explanation than its own message."""

import shutil
import subprocess
from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.machine.runtimes.spawn import SEARCH_PATH


def find_program(name: str, package: str) -> str:
    if not (program := shutil.which(name, path=SEARCH_PATH)):
        raise VacuumError(f"{name} is missing; install the {package} package")
    return program


def run_program(name: str, package: str, *arguments: str | Path, stdin: bytes = b"") -> None:
    command = [find_program(name, package), *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if result.returncode:
        cause = " ".join(result.stderr.decode(errors="replace").split()) or f"status {result.returncode}"
        raise VacuumError(f"{name} failed: {cause}")
