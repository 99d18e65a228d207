"""Each model's disks and CDs, where Vac put them."""

from vacuum.images import obtain
from vacuum.machine.blame import ExperimentError
from vacuum.machine.guest.identity import Identity
from vacuum.machine.guest.media import write_cernvm_context, write_cloud_init_seed
from vacuum.machine.guest.syslog import with_central_syslog
from vacuum.machine.runtimes.vm.disks import checked_source, thin_disk
from vacuum.machine.runtimes.vm.plan import Disk, Source
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine

_IDE = ("hda", "hdb", "hdc", "hdd")


def lay_out(machine: Machine, sandbox: Sandbox) -> tuple[Identity, list[Disk]]:
    """Make the disks. The context holds keys, so unlike them it stays out of the quarantine."""
    machinetype, image = machine.machinetype, obtain(machine, sandbox)
    source, image_size = checked_source(image)
    user_data = with_central_syslog(sandbox.user_data.read_bytes(), machine.settings.central_syslog)
    identity = Identity(machine.uuid, machine.hostname, machinetype.name, machine.root_key, user_data)
    size = machine.scratch_bytes or 0
    root, scratch = (
        name.replace("sd", "hd", 1) for name in (machinetype.root_device, machinetype.scratch_device)
    )
    root_file, context = sandbox.disks / "root.qcow2", Source(str(sandbox.root / "context.iso"))

    if machinetype.machine_model == "vm-raw":
        write_cloud_init_seed(sandbox.root / "context.iso", identity)
        disks = [
            thin_disk(root_file, root, image_size, source, sandbox.keep_base(image)),
            # Many cloud images have no driver for a CD drive.
            Disk(next_virtio([root, scratch]), context, access="read"),
        ]
    elif image.kind == "iso":
        write_cernvm_context(sandbox.root / "context.iso", identity)
        disks = [
            Disk("hdc", source, access="cdrom", boots=True),
            Disk("hdd", context, access="cdrom"),
            thin_disk(root_file, root, size),
        ]
    else:
        raise ExperimentError(f"{machinetype.machine_model} boots an ISO; use vm-raw for a disk image")
    disks.append(thin_disk(sandbox.disks / "scratch.qcow2", scratch, size))
    _check_devices([disk.device for disk in disks])
    return identity, disks


def next_virtio(devices: list[str]) -> str:
    """Guests name virtio disks in order, so one of ours comes after all that a template may name."""
    last = max((name for name in devices if name.startswith("vd")), default="vda")
    return f"{last}a" if last.endswith("z") else last[:-1] + chr(ord(last[-1]) + 1)


def _check_devices(devices: list[str]) -> None:
    for device in devices:
        if devices.count(device) > 1:
            raise ExperimentError(f"root_device and scratch_device put two disks at {device}")
        if device.startswith("hd") and device not in _IDE:
            raise ExperimentError(f"root_device or scratch_device is {device}, and IDE ends at hdd")
