"""Put the drop-in config, the print formats and the state directories in place."""

import os
import re
import shutil
import sysconfig
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from msgspec import Struct

from vacuum import site
from vacuum.account import find_account
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
lazy from vacuum.pressure.schedd import Queue

ROLES = ("submit", "worker")
CONDOR_CONFIG_DIR = Path("/etc/condor/config.d")

_PACKAGED = Path(__file__).with_name("config.d")
DROP_INS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "config.d"
_ACCOUNT_DIRECTORIES = {
    "submit": (site.PRESSURE_DIR, site.APEL_DIR, site.CLUSTER_DIR, site.TARGET_DIR, site.LOG_DIR),
    "worker": (site.IMAGE_DIR, site.QUARANTINE_DIR, site.ENVIRONMENT_DIR, site.LOG_DIR),
}


class Step(Struct, frozen=True):
    description: str
    apply: Callable[[], object]


def plan(roles: Collection[str], config_dir: Path, config: Path | None = None) -> list[Step]:
    """The steps that are still needed, in an order that is safe to stop at any point."""
    if not config_dir.is_dir():
        raise VacuumError(f"{config_dir} is missing; install HTCondor first, or give --condor-config-dir")
    if config and not re.fullmatch(r"[\w/.+-]+", str(config)):
        raise VacuumError(f"HTCondor cannot pass on {str(config)!r}; use letters, digits and / . _ + - alone")
    account = find_account()
    directories = {site.STATE_DIR: (0, 0)}
    directories |= {
        path: (account.pw_uid, account.pw_gid) for role in roles for path in _ACCOUNT_DIRECTORIES[role]
    }
    steps = [
        Step(f"make directory {path}", partial(_make_directory, path, owner))
        for path, owner in directories.items()
        if not (path.is_dir() and (path.stat().st_uid, path.stat().st_gid) == owner)
    ]
    if "worker" in roles and not site.PARROT_CACHE.is_dir():
        # Like /tmp: each account makes a private directory in it.
        shared = partial(_make_directory, site.PARROT_CACHE, (0, 0), 0o1777)
        steps.append(Step(f"make directory {site.PARROT_CACHE}", shared))
    return steps + [
        Step(f"write {path}", partial(write_atomically, path, content, mode=0o644, durable=True))
        for path, content in _files(roles, config_dir, config).items()
        if not path.exists() or path.read_bytes() != content
    ]


def removal(config_dir: Path) -> list[Step]:
    """The steps that undo `plan`, apart from the directories, which hold stored data."""
    files = [path for path in (*_files(ROLES, config_dir), site.STATE_DIR / "routes.conf") if path.exists()]
    is_submit_host = any(path.name.endswith("-submit.conf") for path in files)
    # With the gate gone, waiting jobs would stay for ever, or fall to one of the site's routes.
    if is_submit_host and (count := sum(machine.outcome is None for machine in Queue().machines())):
        raise VacuumError(f"{count} machines are in the queue; set `draining = yes` and let them end")
    return [Step(f"remove {path}", path.unlink) for path in files]


def _files(roles: Collection[str], config_dir: Path, config: Path | None = None) -> dict[Path, bytes]:
    # HTCondor reads every file in its config directory, so the print formats go beside it.
    files = {
        config_dir.parent / source.name: source.read_bytes() for source in sorted(DROP_INS.glob("*.cpf"))
    }
    scripts = Path(
        shutil.which("vacuum-supervisor", path=sysconfig.get_path("scripts")) or "/usr/bin/_"
    ).parent
    macros = {"VACUUM_BIN": str(scripts)} | ({"VACUUM_OPTIONS": f"--config {config}"} if config else {})
    for role in roles:
        for source in sorted(DROP_INS.glob(f"*-{role}.conf")):
            lines = (_with_macro(line, macros) for line in source.read_text().splitlines(keepends=True))
            files[config_dir / source.name] = "".join(lines).encode()
    return files


def _with_macro(line: str, macros: dict[str, str]) -> str:
    name = line.partition(" =")[0]
    return f"{name} = {macros[name]}\n" if name in macros else line


def _make_directory(path: Path, owner: tuple[int, int], mode: int = 0o755) -> None:
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(mode)
    os.chown(path, *owner)
