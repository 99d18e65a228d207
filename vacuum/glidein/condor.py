"""An unprivileged HTCondor that shares nothing with the node's own."""

import shutil
from collections.abc import Mapping
from pathlib import Path

from vacuum.classads import without_macros
from vacuum.errors import VacuumError

CONFIG_DIR = Path(__file__).with_name("config")
LIBEXEC_PLACES = ("libexec/condor", "lib/condor/libexec", "libexec")


def program(name: str) -> Path:
    if not (found := shutil.which(name) or shutil.which(name, path="/usr/sbin")):
        raise VacuumError(f"{name} is missing; install HTCondor")
    return Path(found).resolve()


def write_config(
    directory: Path, parts: list[Path], knobs: Mapping[str, object], extra: bytes = b""
) -> dict[str, str]:
    """Join the config files after the knobs that they refer to. Returns the variables that select it."""
    release = program("condor_status").parents[1]
    places = [release / name for name in LIBEXEC_PLACES]
    libexec = next(filter(Path.is_dir, places), places[-1])
    whole = {"RELEASE_DIR": release, "LIBEXEC": libexec, "LOCAL_DIR": directory, **knobs}
    lines = [f"{name} = {without_macros(str(value))}" for name, value in whole.items()]
    texts = [part.read_text() for part in (CONFIG_DIR / "common.conf", *parts)]
    for name in ("log", "spool", "execute", "lock"):
        (directory / name).mkdir(exist_ok=True)
    (path := directory / "condor_config").write_bytes("\n".join([*lines, *texts]).encode() + extra + b"\n")
    return {"CONDOR_CONFIG": str(path)}
