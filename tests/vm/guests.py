"""Guests for the tests and the benchmark, built from Debian's packages and kept in the testbed's cache."""

import fcntl
import hashlib
import lzma
import os
import shutil
import tempfile
import uuid
from pathlib import Path

import pycdlib

from tests.support.commands import run, vacuum
from vacuum import research
from vacuum.research.disk import write_bootable_disk

HERE = Path(__file__).parent
PACKAGES = Path("/opt/guest-packages")

PATIENCE = 300
"""Seconds to wait for an emulated guest on a loaded machine."""
MODULES = (
    "virtio_blk failover net_failover virtio_net libata ata_piix cdrom sr_mod isofs button evdev".split()
)

# BusyBox's wget cannot PUT.
PRELUDE = r"""#!/bin/sh
put() {
    printf 'PUT /joboutputs/%s HTTP/1.0\r\nContent-Length: %s\r\n\r\n%s' "$1" ${#2} "$2" |
        nc 169.254.169.253 80
}
say() { put shutdown_message "$*"; }
get() { wget -q -O - "$1"; }
"""
SCRIPTS = {
    "init": (HERE / "init.sh").read_text(),
    "etc/acpi/PWRF/00000080": "#!/bin/sh\necho power button >/dev/console; poweroff -f\n",
    "etc/lease": """#!/bin/sh
        [ "$1" = bound ] || exit 0
        ip address add "$ip/$mask" dev eth0; ip route add default via "$router"
        hostname "$hostname"; echo "nameserver $dns" >/etc/resolv.conf""",
}


def small_guests():
    """A directory with one BusyBox system as `small.raw`, `small.qcow2` and `small.iso`."""
    return _cached("small", _build_small, [Path(__file__), HERE / "init.sh", *_builder("disk")])


def debian_guest():
    def build(directory):
        vacuum("image", "build", HERE / "recipe.toml", "--output", directory / "debian.qcow2")

    return _cached("debian", build, [HERE / "recipe.toml", *_builder("disk", "build")]) / "debian.qcow2"


def boot_sector(path, code, size=2**26):
    """A raw disk whose whole system is some machine code, in hexadecimal."""
    path.write_bytes(bytes.fromhex(code).ljust(510, b"\0") + b"\x55\xaa")
    os.truncate(path, size)
    return path


def _builder(*modules):
    return [Path(research.__file__).with_name(f"{module}.py") for module in modules]


def _cached(name, build, sources):
    """The cache may be closed to the pool's accounts, so they get a copy."""
    key = hashlib.sha256(
        b"".join(path.read_bytes() for path in [*sources, PACKAGES / "Packages"])
    ).hexdigest()
    cache = Path(os.environ["VACUUM_TESTBED_CACHE"], "guests")
    cache.mkdir(exist_ok=True)
    kept, copy = cache / f"{name}-{key[:16]}", Path("/srv/guests", name)
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not kept.exists():
            for stale in cache.glob(f"{name}-*"):
                shutil.rmtree(stale)
            with tempfile.TemporaryDirectory() as draft:
                build(Path(draft))
                Path(draft).chmod(0o755)
                shutil.copytree(draft, kept.with_suffix(".draft")).rename(kept)
    return copy if copy.exists() else shutil.copytree(kept, copy)


def _build_small(directory):
    with tempfile.TemporaryDirectory() as name:
        kernel, system, boot = (Path(name, part) for part in ("kernel", "system", "boot"))
        for package in (*PACKAGES.glob("linux-binary-*.deb"), *PACKAGES.glob("linux-modules-*.deb")):
            run("dpkg-deb", "--extract", package, kernel)
        for path in "bin dev etc/acpi/PWRF modules mnt proc run sys tmp var/log var/run".split():
            (system / path).mkdir(parents=True)
        shutil.copy("/usr/bin/busybox", system / "bin")
        for path, text in SCRIPTS.items():
            (system / path).write_text(text)
            (system / path).chmod(0o755)
        for number, module in enumerate(["scsi_common", "scsi_mod", *MODULES]):
            for packed in kernel.rglob(f"{module}.ko.xz"):  # Others are built in.
                (system / f"modules/{number:02}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
        boot.mkdir()
        shutil.copy(next(kernel.rglob("vmlinuz*")), boot / "vmlinuz")
        run("sh", "-c", 'find . | cpio --quiet -o -H newc >"$0"', boot / "initrd.img", cwd=system)
        write_bootable_disk(raw := Path(name, "small.raw"), boot, 40 * 2**20, str(uuid.uuid4()))
        run("qemu-img", "convert", "-O", "qcow2", shutil.copy(raw, directory), directory / "small.qcow2")
        _write_iso(directory / "small.iso", boot)


def _write_iso(path, boot):
    """Stands in for CernVM's boot loader, which is also a kernel and an initrd on a CD."""
    (boot / "grub.cfg").write_text("linux /vmlinuz console=ttyS0 panic=-1\ninitrd /initrd.img\nboot\n")
    options = ("-O", "i386-pc-eltorito", "-p", "/", "-c", boot / "grub.cfg", "-o", boot / "grub")
    run("grub-mkimage", *options, "biosdisk", "iso9660", "linux", "boot")
    iso = pycdlib.PyCdlib()
    iso.new(rock_ridge="1.09")
    iso.add_file(str(boot / "grub"), "/GRUB.;1", rr_name="grub")
    iso.add_file(str(boot / "vmlinuz"), "/KERNEL.;1", rr_name="vmlinuz")
    iso.add_file(str(boot / "initrd.img"), "/INITRD.;1", rr_name="initrd.img")
    iso.add_eltorito("/GRUB.;1", boot_load_size=4, boot_info_table=True)
    iso.write(str(path))
    iso.close()
    os.truncate(path, path.stat().st_size + 2**19)  # GRUB reads ahead, and fails at the end of a CD.
