"""The VM as libvirt's XML."""

from xml.etree.ElementTree import Element, SubElement, tostring

from vacuum.machine.runtimes.vm.network import MAC_ADDRESS, SOCKET
from vacuum.machine.runtimes.vm.plan import Disk, Plan, Source

_QEMU_NAMESPACE = "http://libvirt.org/schemas/domain/qemu/1.0"


def domain_xml(plan: Plan, emulator: str) -> str:
    is_kvm = plan.accelerator == "kvm"
    domain = Element("domain", {"type": "kvm" if is_kvm else "qemu", "xmlns:qemu": _QEMU_NAMESPACE})
    _add(domain, "name", "vacuum")
    _add(domain, "uuid", plan.identity.uuid)
    _add(domain, "memory", str(plan.memory_mb), unit="MiB")
    _add(domain, "vcpu", str(plan.processors))
    # A saved guest must know its processor's features, so that another node can check for them.
    kvm_mode = "host-model" if plan.saved_state else "host-passthrough"
    processor = _add(domain, "cpu", mode=kvm_mode if is_kvm else "maximum")
    _add(processor, "topology", sockets="1", cores=str(plan.processors), threads="1")
    system = _add(domain, "os")
    _add(system, "type", "hvm", arch="x86_64", machine="pc")
    _add(system, "bios", rebootTimeout="0")  # With nothing to boot, the VM ends at once.
    features = _add(domain, "features")
    _add(features, "acpi")
    _add(features, "apic")
    _add(_add(domain, "pm"), "suspend-to-mem", enabled="no")
    _add(domain, "clock", offset="utc")
    for event in ("on_poweroff", "on_reboot", "on_crash"):
        _add(domain, event, "destroy")
    _add_devices(_add(domain, "devices"), plan, emulator)

    # libvirt can start passt too, but cannot tell it of Vac's gateway and resolver.
    arguments = _add(domain, "qemu:commandline")
    for word in (
        *("-netdev", f"stream,id=net,server=off,addr.type=unix,addr.path={SOCKET}"),
        *("-device", f"virtio-net-pci,netdev=net,mac={MAC_ADDRESS},addr=0x1e,romfile="),
    ):
        _add(arguments, "qemu:arg", value=word)
    return tostring(domain, encoding="unicode")


def _add_devices(devices: Element, plan: Plan, emulator: str) -> None:
    _add(devices, "emulator", emulator)
    for disk in plan.disks:
        _add_disk(devices, disk)
    _add(_add(devices, "serial", type="file"), "source", path=plan.console, append="on")
    for name, path in plan.ports.items():
        channel = _add(devices, "channel", type="file")
        _add(channel, "source", path=path, append="on")
        _add(channel, "target", type="virtio", name=name)
    _add(_add(devices, "rng", model="virtio"), "backend", "/dev/urandom", model="random")
    _add(devices, "panic", model="isa")
    _add(devices, "controller", type="usb", model="none")
    _add(devices, "memballoon", model="none")
    # Nobody sees it, but boot loaders expect a display.
    _add(_add(devices, "video"), "model", type="vga", vram="1024")


def _add_disk(devices: Element, disk: Disk) -> None:
    element = _add(devices, "disk", type="file", device="cdrom" if disk.access == "cdrom" else "disk")
    driver = _add(element, "driver", name="qemu", type=disk.source.format)
    _add_source(element, disk.source, disk.backing)
    _add(element, "target", dev=disk.device, bus="virtio" if disk.device.startswith("vd") else "ide")
    if disk.access == "write":
        driver.attrib |= {"discard": "unmap", "error_policy": "stop", "rerror_policy": "report"}
    else:
        _add(element, "readonly")
    if disk.boots:
        _add(element, "boot", order="1")
    if disk.serial:
        _add(element, "serial", disk.serial)


def _add_source(parent: Element, source: Source, backing: Source | None) -> None:
    """The chain is spelt out to its end, so that no name in an image's header is followed."""
    _add(parent, "source", file=source.path)
    store = _add(parent, "backingStore")
    if backing:
        store.set("type", "file")
        _add(store, "format", type=backing.format)
        _add_source(store, backing, None)


def _add(parent: Element, tag: str, text: str | None = None, /, **attributes: str) -> Element:
    element = SubElement(parent, tag, attributes)
    element.text = text
    return element
