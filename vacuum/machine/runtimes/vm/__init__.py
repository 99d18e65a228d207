"""Virtual machines: Vac's `cernvm3`, `cernvm4` and `vm-raw` models."""

import contextlib
import importlib.util
import subprocess
import sys
from pathlib import Path
from typing import override

import msgspec

from vacuum import site
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.machine.runtimes.isolation import resolver_config, spawn_isolated
from vacuum.machine.runtimes.process import ProcessRuntime
from vacuum.machine.runtimes.trial import trial_sandbox
from vacuum.machine.runtimes.vm import network
from vacuum.machine.runtimes.vm.plan import Plan
from vacuum.machine.runtimes.vm.qemu import accelerator_fault, choose_accelerator, kvm_fault
from vacuum.machine.sandbox import Sandbox, is_account
from vacuum.machine.spec import Slot
from vacuum.outcome import Outcome
from vacuum.programs import find_program
lazy from vacuum.machine.runtimes.vm.layout import lay_out

# The shell stays as the namespace's first process to reap QEMU, or libvirt would wait for it in vain.
_HOST = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-Im", f"{__name__}.host"]
PID_FILE = "vm.pid"
_VERDICT_BYTES = 4096
_OVERHEAD_MB = 192
_LEAST_MB = 64


def with_overhead(guest_mb: int) -> int:
    """The memory of a slot for such a guest: QEMU, its page tables and our own processes need some too."""
    return guest_mb + guest_mb // 256 + _OVERHEAD_MB


class VmRuntime(ProcessRuntime):
    @classmethod
    @override
    def probe(cls) -> None:
        _probe_host()
        if fault := kvm_fault():
            raise VacuumError(f"KVM does not work: {fault}")

    @classmethod
    @override
    def guest_slot(cls, slot: Slot) -> Slot:
        """A guest's page cache soon fills its memory, and a slot that overflows is killed."""
        guest_mb = -(-(slot.memory_mb - _OVERHEAD_MB) * 256 // 257)
        return msgspec.structs.replace(slot, memory_mb=max(_LEAST_MB, guest_mb))

    @override
    def prepare(self) -> None:
        _check_libraries()
        write_atomically(self._verdict, b" " * _VERDICT_BYTES)
        write_atomically(self.sandbox.root / "plan", msgspec.msgpack.encode(self._plan()))

    @override
    def verdict(self) -> Outcome | None:
        if text := self._verdict.read_bytes().strip():
            return msgspec.json.decode(text, type=Outcome)
        if self._child and self._child.returncode:
            return Outcome(500, f"Node fault: the VM's host process ended with {self._child.returncode}")
        return None

    @override
    def _spawn(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        child = _spawn_host(self.sandbox, str(self.sandbox.root / "plan"))
        (self.sandbox.root / PID_FILE).write_text(str(child.pid))
        return child

    @property
    def _verdict(self) -> Path:
        return self.sandbox.root / "verdict"

    def _plan(self) -> Plan:
        machine, sandbox = self.machine, self.sandbox
        accelerator = choose_accelerator(allow_emulation=machine.settings.allow_emulation)
        identity, disks = lay_out(machine, sandbox)
        capabilities = site.IMAGE_DIR / "libvirt"
        if is_account():
            with contextlib.suppress(OSError):
                capabilities.mkdir(mode=0o755, exist_ok=True)
        return Plan(
            identity=identity,
            accelerator=accelerator,
            processors=machine.slot.processors,
            memory_mb=machine.slot.memory_mb,
            disks=disks,
            console=str(sandbox.console),
            directories={name: str(getattr(sandbox, name)) for name in self.locations},
            boot_seconds=machine.machinetype.boot_seconds,
            verdict=str(self._verdict),
            capabilities=str(capabilities),
            resolver=resolver_config(),
        )


class EmulatedVm(VmRuntime):
    """Advertises that the node can run VMs at all, for the sites that allow emulation."""

    @classmethod
    @override
    def probe(cls) -> None:
        _probe_host()
        if fault := accelerator_fault("tcg"):
            raise VacuumError(f"QEMU does not work: {fault}")


def _spawn_host(sandbox: Sandbox, *arguments: str) -> subprocess.Popen[bytes]:
    quiet = {"LIBVIRT_LOG_OUTPUTS": "4:file:/dev/null"}  # Its errors also come as exceptions.
    return spawn_isolated([*_HOST, *arguments], sandbox, quiet, set_up=network.SET_UP)


def _check_libraries() -> None:
    if not all(importlib.util.find_spec(name) for name in ("libvirt", "pycdlib")):
        raise VacuumError("VMs need libvirt-python and pycdlib; install this project with its `vm` extra")


def _probe_host() -> None:
    _check_libraries()
    for program, package in {"qemu-img": "qemu-utils", "passt": "passt", "ip": "iproute2"}.items():
        find_program(program, package)
    with trial_sandbox() as sandbox:
        if _spawn_host(sandbox).wait():
            raise VacuumError(f"libvirt does not work: {sandbox.console.read_text()[-300:]}")
