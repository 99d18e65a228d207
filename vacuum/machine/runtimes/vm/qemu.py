"""Finding QEMU, and finding out whether an accelerator really works."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.machine.runtimes.vm.plan import Accelerator
from vacuum.programs import find_program

_ENTERPRISE_LINUX_QEMU = "/usr/libexec/qemu-kvm"
_PROBE_SECONDS = 30

# Print "K" on the first serial port, then reset the machine, which ends QEMU.
_BOOT_SECTOR = bytes.fromhex("baf803 b04b ee  baf90c b006 ee  f4").ljust(510, b"\0") + b"\x55\xaa"


def emulator() -> str:
    if Path(_ENTERPRISE_LINUX_QEMU).exists():
        return _ENTERPRISE_LINUX_QEMU
    return find_program("qemu-system-x86_64", "qemu-system-x86")


@functools.cache
def kvm_fault() -> str | None:
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return "/dev/kvm is missing, or closed to this account"
    return accelerator_fault("kvm")


def accelerator_fault(accelerator: Accelerator) -> str | None:
    """Boot a guest of six instructions. Inside another VM, /dev/kvm can open and still not run anything."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "disk").write_bytes(_BOOT_SECTOR.ljust(2**20, b"\0"))
        options = "-machine pc -m 16 -nodefaults -display none -no-reboot -serial stdio"
        disk = "-drive file=disk,format=raw,if=virtio"
        command = [emulator(), "-accel", accelerator, *options.split(), *disk.split()]
        try:
            result = subprocess.run(
                command, cwd=directory, input=b"", capture_output=True, timeout=_PROBE_SECONDS, check=False
            )
        except subprocess.TimeoutExpired as hang:
            return _first_line(hang.stderr) or "a trial guest hangs"
    return None if result.stdout.endswith(b"K") else _first_line(result.stderr) or "a trial guest fails"


def choose_accelerator(*, allow_emulation: bool) -> Accelerator:
    if not (fault := kvm_fault()):
        return "kvm"
    if allow_emulation:
        return "tcg"
    raise VacuumError(f"KVM does not work, and allow_emulation is off: {fault}")


def _first_line(output: bytes | None) -> str:
    return (output or b"").decode(errors="replace").strip().partition("\n")[0]
