"""The shared libraries that programs need, as this host's loader finds them."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from vacuum.errors import VacuumError

# Extension modules of old wheels name these, which a recent C library keeps only as stubs.
_STUBS = ("libdl.so.2", "libpthread.so.0", "libresolv.so.2", "librt.so.1", "libutil.so.1")
# HTCondor opens these when an authentication method needs them.
_OPENED = ("libssl.so.3",)


def is_program(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def needed(files: Iterable[Path]) -> tuple[Path, dict[str, Path]]:
    """The loader, and the libraries by the names under which they are asked for."""
    listing = subprocess.run(["ldd", *files], capture_output=True, text=True, check=False).stdout
    if not (loader := re.search(r"^\t(/\S+) \(0x", listing, re.MULTILINE)):
        raise VacuumError("ldd names no loader; a bundle needs a host with the GNU C library")
    found = re.findall(r"^\t([^/\s]+) => (/.*) \(0x", listing, re.MULTILINE)
    libraries = {name: Path(path).resolve() for name, path in found}
    beside = libraries["libc.so.6"].parent
    libraries |= {name: beside / name for name in (*_STUBS, *_OPENED) if (beside / name).exists()}
    return Path(loader[1]), libraries
