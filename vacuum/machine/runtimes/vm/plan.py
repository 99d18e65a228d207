"""All that the VM's host process is told."""

from typing import Literal

from msgspec import Struct

from vacuum.machine.guest.identity import Identity

type Accelerator = Literal["kvm", "tcg"]


class Source(Struct, frozen=True):
    """The format is always stated. QEMU's guess could be steered by what a guest wrote on its disk."""

    path: str
    format: Literal["raw", "qcow2"] = "raw"


class Disk(Struct, frozen=True):
    device: str
    source: Source
    backing: Source | None = None
    access: Literal["write", "read", "cdrom"] = "write"
    boots: bool = False
    serial: str | None = None


class Plan(Struct, frozen=True, kw_only=True):
    identity: Identity
    accelerator: Accelerator
    processors: int
    memory_mb: int
    disks: list[Disk]
    console: str
    directories: dict[str, str]
    """Of the features and the outputs."""
    resolver: str
    """The namespace's resolv.conf."""
    boot_seconds: int
    verdict: str
    """Where to say why the VM failed."""
    capabilities: str | None = None
    """A cache of what libvirt has found out about QEMU."""
    ports: dict[str, str] = {}
    """Named virtio ports, and the files that get what the guest writes to them."""
    sign_of_life: str | None = None
    """A file that stays empty until the guest has booted. By default its use of the network shows that."""
    saved_state: str | None = None
    """The guest resumes from this file if there is one, and is saved to it when it is asked to stop."""
