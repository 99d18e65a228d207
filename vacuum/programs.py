"""Finding and running the system's tools."""

import shutil
import subprocess
import sys
from pathlib import Path

from vacuum.errors import VacuumError

SEARCH_PATH = f"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{sys.prefix}/tools"
"""Jobs start with no useful PATH. A bundle brings the tools that a node may lack."""


def find_program(name: str, package: str) -> str:
    if not (program := shutil.which(name, path=SEARCH_PATH)):
        raise VacuumError(f"{name} is missing; install the {package} package")
    return program


def run_program(name: str, package: str, *arguments: str | Path, stdin: bytes = b"") -> str:
    command = [find_program(name, package), *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, check=False)
    if result.returncode:
        cause = " ".join(result.stderr.decode(errors="replace").split()) or f"status {result.returncode}"
        raise VacuumError(f"{name} failed: {cause[-600:]}")
    return result.stdout.decode(errors="replace").strip()
