"""A disk that a BIOS can boot, made from a tree of files with no loop device."""

from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.programs import find_program, run_program

_GRUB = Path("/usr/lib/grub/i386-pc")
_PARTITION_OFFSET = 2**20
_BOOT_CODE_BYTES = 440
_TOOLS = {"mke2fs": "e2fsprogs", "sfdisk": "fdisk", "grub-mkimage": "grub2-common"}


def check_disk_tools() -> None:
    for program, package in _TOOLS.items():
        find_program(program, package)
    if not _GRUB.is_dir():
        raise VacuumError(f"{_GRUB} is missing; install the grub-pc-bin package")


def write_bootable_disk(disk: Path, tree: Path, size: int, root_uuid: str) -> None:
    """`tree` is a directory or a tar file, with /vmlinuz and /initrd.img."""
    _format(disk, tree, size // 2**20 * 2**20, root_uuid)
    _add_boot_loader(disk, root_uuid)


def _format(disk: Path, tree: Path, size: int, root_uuid: str) -> None:
    with disk.open("wb") as stream:
        stream.truncate(size)
    partition = f"start={_PARTITION_OFFSET // 512}, type=linux, bootable\n"
    run_program("sfdisk", _TOOLS["sfdisk"], "--quiet", disk, stdin=partition.encode())
    options = ("-q", "-t", "ext4", "-U", root_uuid, "-E", f"offset={_PARTITION_OFFSET}", "-d", str(tree))
    run_program("mke2fs", _TOOLS["mke2fs"], *options, disk, f"{(size - _PARTITION_OFFSET) // 1024}k")


def _add_boot_loader(disk: Path, root_uuid: str) -> None:
    """GRUB's first stage looks for the second right after itself, so neither needs patching."""
    script, core = disk.with_name("grub.cfg"), disk.with_name("core.img")
    script.write_text(
        f"linux /vmlinuz root=UUID={root_uuid} rw console=ttyS0 panic=-1\ninitrd /initrd.img\nboot\n"
    )
    modules = ("biosdisk", "part_msdos", "ext2", "linux", "boot")
    options = ("-O", "i386-pc", "-p", "(,msdos1)/boot/grub", "-c", str(script), "-o", str(core))
    run_program("grub-mkimage", _TOOLS["grub-mkimage"], *options, *modules)
    with disk.open("r+b") as stream:
        stream.write((_GRUB / "boot.img").read_bytes()[:_BOOT_CODE_BYTES])
        stream.seek(512)
        stream.write(core.read_bytes())
