"""A VM's disks. Each is a thin qcow2 file, so making one takes the same time whatever its size."""

import struct
from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError
from vacuum.machine.runtimes.vm.plan import Disk, Source
from vacuum.machine.sandbox import Image
from vacuum.programs import find_program, run_program

_HEADER = struct.Struct(">4xIQ8xQI36xQ")
_EXTERNAL_DATA_FILE = 1 << 2
_SECTOR = 512


def checked_source(image: Image) -> tuple[Source, int]:
    """The image and the size of its disk. The header is read here first, as QEMU opens what it names."""
    if image.kind in ("iso", "disk"):
        return Source(image.path), Path(image.path).stat().st_size
    if image.kind != "qcow2":
        raise ExperimentError("the image is not qcow2, an ISO, or a raw disk with a boot sector")
    with Path(image.path).open("rb") as stream:
        version, backing_name, size, encryption, features = _HEADER.unpack(
            stream.read(_HEADER.size).ljust(_HEADER.size, b"\0")
        )
    if backing_name or (version >= 3 and features & _EXTERNAL_DATA_FILE):
        other = "backing" if backing_name else "data"
        raise ExperimentError(f"the image names a {other} file; flatten it with `qemu-img convert`")
    if encryption:
        raise ExperimentError("the image is encrypted")
    find_program("qemu-img", "qemu-utils")
    try:
        run_program("qemu-img", "qemu-utils", "info", "-f", "qcow2", image.path)
    except VacuumError as error:
        raise ExperimentError(f"the image is damaged: {str(error).rpartition("': ")[2]}") from error
    return Source(image.path, "qcow2"), size


def thin_disk(
    path: Path, device: str, size: int, backing: Source | None = None, backing_name: str = ""
) -> Disk:
    """A file that is already there belongs to a guest that resumes, and is kept."""
    if not path.exists():
        # The header names the image too, for whoever examines the disk in the quarantine.
        over = ["-u", "-b", backing_name, "-F", backing.format] if backing else []
        whole_sectors = str(-(-size // _SECTOR) * _SECTOR)
        run_program("qemu-img", "qemu-utils", "create", "-q", "-f", "qcow2", *over, path, whole_sectors)
    return Disk(device, Source(str(path), "qcow2"), backing, boots=bool(backing), serial=path.stem)
