"""What goes into a bundle: this host's files, under their names in it, and small generated ones."""

import importlib.metadata
import os
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from transfer_plugins.pack import distributions, installed_files
from vacuum.bundle import NAME, elf
from vacuum.errors import VacuumError
from vacuum.glidein.condor import LIBEXEC_PLACES

type Contents = dict[str, Path | bytes]
"""Generated files that start with `#!` are executable."""

_PYTHON = f"lib/python{sysconfig.get_python_version()}"
_LIBRARIES = f"{_PYTHON}/site-packages"
_NOT_STANDARD = ("config-", "dist-packages", "ensurepip", "idlelib", "site", "test", "tkinter", "turtle")
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"

# A glide-in, a cluster's head, and the far end of a target that is reached over SSH.
_CONDOR = {
    "bin": """blahpd condor_ft-gahp condor_config_val condor_history condor_ping condor_q condor_rm
        condor_status condor_submit condor_token_create""",
    "sbin": """condor_collector condor_master condor_negotiator condor_procd condor_schedd condor_shadow
        condor_startd condor_starter""",
    "libexec": "condor_chirp condor_pid_ns_init condor_shared_port curl_plugin data_plugin",
}
# These keep guests apart. Without them here, only a node that has its own can run such guests.
_TOOLS = "bwrap nft pasta setpriv unshare"

_FIND_ROOT = """#!/bin/sh
self=$(command -p readlink -f "$0") || exit
"""
_BLAH_CONFIG = b"""supported_lrms=pbs,lsf,sge,slurm,condor,nqs,flux
blah_shared_directories=/
blah_disable_wn_proxy_renewal=yes
blah_disable_limited_proxy=yes
pbs_nologaccess=yes
sge_cellname=$SGE_CELL
sge_rootpath=$SGE_ROOT
"""
_TRANSFER_CONFIG = b"""BOSCO_SANDBOX_DIR = $(CONFIG_ROOT)/../../jobs
LOG = $(CONFIG_ROOT)/../..
LOCK = $(LOG)
FT_GAHP_LOG = $(LOG)/transfer.log
USE_SHARED_PORT = false
ENABLE_URL_TRANSFERS = false
"""


def gather() -> Contents:
    if ((root := Path(sys.prefix)) / "lib/ld.so").exists():  # This installation is a bundle already.
        files = {str(path.relative_to(root)): path for path in sorted(root.rglob("*")) if path.is_file()}
        return {name: path for name, path in files.items() if not name.startswith("used/")}
    programs = {"bin/python3": Path(sys.executable)} | _condor_programs()
    programs |= {f"tools/{name}": path for name in _TOOLS.split() if (path := _find(name))}
    contents: Contents = dict(_standard_library()) | dict(_libraries()) | _commands() | _blahp()
    # The libvirt that runs a VM must be the node's, since it loads the node's drivers.
    modules = [
        path
        for name, path in contents.items()
        if isinstance(path, Path) and name.endswith(".so") and not path.name.startswith("libvirt")
    ]
    loader, shared = elf.needed([*programs.values(), *modules])
    own = {path.resolve() for path in contents.values() if isinstance(path, Path) and ".so" in path.name}
    contents |= {f"lib/{name}": path for name, path in shared.items() if path not in own}
    contents["lib/ld.so"] = loader
    for name, path in programs.items():
        # With the loader named, nothing depends on the node's C library, and no variable reaches a guest.
        start = f'"$root/lib/ld.so" --library-path "$root/lib" --argv0 "$self" "$root/real/{name}"'
        # The site's own Python settings are meant for another Python.
        options = " -Es" if name == "bin/python3" else ""
        contents |= {f"real/{name}": path, name: _wrapper(name, start + options)}
    return dict(sorted(contents.items()))


def _wrapper(name: str, command: str) -> bytes:
    return f'{_FIND_ROOT}root=${{self%/{name}}}\nexec {command} "$@"\n'.encode()


def _python_script(name: str, source: Path | bytes) -> Contents:
    return {f"real/{name}": source, name: _wrapper(name, f'"$root/bin/python3" "$root/real/{name}"')}


def _find(name: str, *places: Path) -> Path | None:
    found = shutil.which(name, path=":".join([*map(str, places), os.environ.get("PATH", ""), _PATH]))
    return Path(found) if found else None


def _condor_release() -> Path:
    if not (status := _find("condor_status")):
        raise VacuumError("a bundle takes its HTCondor from this host, which has none")
    if not elf.is_program(status):
        raise VacuumError(f"{status} is a script; a bundle cannot be made from another bundle's HTCondor")
    return status.resolve().parents[1]


def _condor_programs() -> dict[str, Path]:
    release = _condor_release()
    places = [release / name for name in ("bin", "sbin", *LIBEXEC_PLACES)]
    programs = {}
    for directory, names in _CONDOR.items():
        for name in names.split():
            if not (path := _find(name, *places)):
                raise VacuumError(f"this host's HTCondor lacks {name}, which a bundle needs")
            programs[f"{directory}/{name}"] = path
    return programs


def _blahp() -> Contents:
    contents: Contents = {"etc/blah.config": _BLAH_CONFIG, "etc/condor_config.ft-gahp": _TRANSFER_CONFIG}
    for path in filter(Path.is_file, (_condor_release() / "libexec/blahp").glob("*")):
        name = f"libexec/blahp/{path.name}"
        contents |= _python_script(name, path) if path.suffix == ".py" else {name: path}
    return contents


def _standard_library() -> Iterator[tuple[str, Path | bytes]]:
    root = Path(sysconfig.get_path("stdlib"))
    for top in root.iterdir():
        if top.name == "site.py" or not top.name.startswith(_NOT_STANDARD):
            for path in filter(Path.is_file, [top, *top.rglob("*")]):
                if not path.name.startswith(("sitecustomize", "_test", "_tkinter")):
                    yield f"{_PYTHON}/{path.relative_to(root)}", path
    # Debian's Python looks for libraries elsewhere.
    yield f"{_PYTHON}/sitecustomize.py", b'import site\nsite.addsitedir(f"{__file__[:-17]}/site-packages")\n'


def _libraries() -> Iterator[tuple[str, Path | bytes]]:
    for distribution in distributions(NAME, "vm"):
        files = installed_files(distribution)
        if distribution.name == NAME and not any(file.parts[0] == "vacuum" for file in files):
            raise VacuumError("a bundle cannot be made from an editable installation")
        for file in files:
            if file.name == "direct_url.json":  # It tells where on this host the project was.
                continue
            yield f"{_LIBRARIES}/{file}", (path := Path(file.locate()))
            cached = f"__pycache__/{file.stem}.{sys.implementation.cache_tag}.pyc"
            if file.suffix == ".py" and (path.parent / cached).exists():
                yield f"{_LIBRARIES}/{file.parent / cached}", path.parent / cached


def commands() -> list[importlib.metadata.EntryPoint]:
    return list(importlib.metadata.distribution(NAME).entry_points.select(group="console_scripts"))


def _commands() -> Contents:
    contents: Contents = {}
    for command in commands():
        source = f"import sys\nfrom {command.module} import {command.attr}\nsys.exit({command.attr}())\n"
        contents |= _python_script(f"bin/{command.name}", source.encode())
    return contents
