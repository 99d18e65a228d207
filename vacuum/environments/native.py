"""What a node, or a container image, already has."""

import os
import re
import subprocess
from collections.abc import Collection, Sequence

from msgspec import Struct

from vacuum.environments.request import Unsatisfiable
from vacuum.errors import VacuumError

_SAME_NAME = "bash cmake curl gawk git make perl rsync ruby wget xz zsh".split()
_RECIPES = {name: (f"{name} --version",) for name in _SAME_NAME} | {
    "python": ("python --version", "python3"),
    "gcc": ("gcc -dumpfullversion",),
    "gxx": ("g++ -dumpfullversion",),
    "gfortran": ("gfortran -dumpfullversion",),
    "go": ("go version",),
    "nodejs": ("node --version", "npm"),
    "openjdk": ("javac -version", "java"),
    "r-base": ("R --version", "Rscript"),
    "blast": ("blastn -version",),
    "ndcctools": ("makeflow --version", "work_queue_worker", "catalog_server"),
}
"""The command that prints a package's version, and other programs without which it is not whole.

A program that merely has a package's name may be something else, so other packages are always installed.
"""

_ENTERPRISE_LINUX = {"rhel", "centos", "almalinux", "rocky", "ol", "scientific"}
_OS = re.compile(r"([a-z][a-z-]*?)[\s:_-]*([0-9][0-9.]*)?")
_OS_ALIASES = {"redhat": "el", "alma": "almalinux", "rockylinux": "rocky"}


class Survey(Struct, frozen=True):
    system: str
    """The ID from os-release."""
    release: str
    versions: dict[str, str]

    @property
    def os(self) -> str:
        return f"{self.system} {self.release}".strip()

    def fits(self, wanted: str) -> bool:
        """`almalinux 9` fits 9.6, and `el 9` fits each rebuild of Red Hat's 9."""
        system, release = parse_os(wanted)
        is_system = system == self.system or (system == "el" and self.system in _ENTERPRISE_LINUX)
        return is_system and (not release or f"{self.release}.".startswith(f"{release}."))


def parse_os(text: str) -> tuple[str, str]:
    if not (match := _OS.fullmatch(text.strip().lower())):
        raise Unsatisfiable(
            f"os must be a name and a version, such as `almalinux 9`, not {text[:80]!r}", "os"
        )
    return _OS_ALIASES.get(match[1], match[1]), match[2] or ""


def survey(names: Collection[str], search_path: str, enter: Sequence[str] = ()) -> Survey:
    """Ask in one shell, since entering a container is the slow part."""
    script = ['[ ! -r /etc/os-release ] || . /etc/os-release; echo "${ID:-linux} $VERSION_ID"']
    for name in sorted(_RECIPES.keys() & names):
        command, *others = _RECIPES[name]
        tests = [f"command -v {program} >/dev/null" for program in others]
        script.append(" && ".join([*tests, f"said=$({command} 2>/dev/null)", f"echo {name} $said"]))
    try:
        result = subprocess.run(
            [*enter, "/bin/sh", "-c", "\n".join(["set -f", *script, "exit 0"])],
            env=os.environ | {"PATH": search_path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise VacuumError("asking the installed programs for their versions took too long") from None
    if result.returncode:
        raise VacuumError(f"cannot run a shell in the container: {result.stderr.strip()}")
    first, *lines = result.stdout.splitlines()
    found = [re.match(r"(\S+) .*?([0-9]+(?:\.[0-9]+)+)", line) for line in lines]
    system, _, release = first.partition(" ")
    return Survey(system, release, {match[1]: match[2] for match in found if match})
