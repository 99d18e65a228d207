"""Make a bootable Debian image from a recipe, with no loop device and no VM."""

import io
import shlex
import subprocess
import tarfile
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from vacuum.errors import VacuumError
from vacuum.programs import find_program, run_program
from vacuum.research.disk import check_disk_tools, write_bootable_disk
from vacuum.research.recipe import Recipe

_PACKAGES = """ca-certificates cloud-guest-utils cloud-init curl e2fsprogs iproute2 kmod mount
    linux-image-cloud-amd64 openssh-server rsyslog systemd-resolved systemd-sysv tiny-initramfs udev
""".split()
_SYSTEM_FILES = {
    "etc/systemd/network/50-wired.network": "[Match]\nType=ether\n[Network]\nDHCP=yes\n",
    "etc/cloud/cloud.cfg.d/90-vacuum.cfg": (
        "network: {config: disabled}\ndisable_root: false\nusers: []\nssh_genkeytypes: [ed25519]\n"
    ),
}
# Nothing of the building host stays in the image, and no key that all of its VMs would share.
_FINISH = """
    rm -f /etc/ssh/ssh_host_* /etc/hostname
    : >/etc/machine-id
    ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
    systemctl enable systemd-networkd
    for version in $(ls /usr/lib/modules); do
        mktirfs -o "/boot/initrd.img-$version" -m no -M no \\
            --include-modules=virtio_blk,ata_piix,sd_mod "$version"
    done
    /usr/lib/systemd/systemd-update-done || true
"""


def build(recipe: Recipe, output: Path, progress: Callable[[str], object]) -> None:
    """`output` appears only when it is whole."""
    find_program("qemu-img", "qemu-utils")
    check_disk_tools()
    root_uuid = str(uuid.uuid4())
    with tempfile.TemporaryDirectory(prefix=".vacuum-image-", dir=output.parent) as directory:
        tree, disk, image = (Path(directory, name) for name in ("tree.tar", "disk.raw", "image.qcow2"))
        _install(recipe, root_uuid, tree, progress)
        progress("making the file system")
        write_bootable_disk(disk, tree, int(recipe.size_gb * 10**9), root_uuid)
        tree.unlink()
        progress("compressing")
        zstd = ("-c", "-o", "compression_type=zstd")
        run_program("qemu-img", "qemu-utils", "convert", "-f", "raw", "-O", "qcow2", *zstd, disk, image)
        image.replace(output)


def _install(recipe: Recipe, root_uuid: str, tree: Path, progress: Callable[[str], object]) -> None:
    _pack_files(recipe, root_uuid, files := tree.with_name("files.tar"))
    hooks = [
        f"tar-in {shlex.quote(str(files))} /",
        # systemd-resolved has taken the resolver, which the recipe's commands may need.
        'rm -f "$1/etc/resolv.conf"; cp /etc/resolv.conf "$1/etc/" || true',
        *(f'chroot "$1" sh -ec {shlex.quote(script)}' for script in (*recipe.run, _FINISH)),
    ]
    command = [
        find_program("mmdebstrap", "mmdebstrap"),
        "--variant=apt",
        "--architectures=amd64",
        f"--include={','.join([*_PACKAGES, *recipe.packages])}",
        *(f"--customize-hook={hook}" for hook in hooks),
        "--",
        recipe.suite,
        str(tree),
        *recipe.mirrors,
    ]
    lines = []
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
    ) as installer:
        for line in installer.stdout or ():
            lines.append(line.strip())
            progress(lines[-1].removeprefix("I: "))
    if installer.returncode:
        first = next((number for number, line in enumerate(lines) if line.startswith("E: ")), len(lines))
        raise VacuumError(f"mmdebstrap failed: {' | '.join(lines[max(0, first - 1) : first + 1])}")


def _pack_files(recipe: Recipe, root_uuid: str, path: Path) -> None:
    with tarfile.open(path, "w") as archive:
        fstab = f"UUID={root_uuid} / ext4 defaults 0 0\n"
        for name, text in (_SYSTEM_FILES | {"etc/fstab": fstab}).items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(text), int(time.time())
            archive.addfile(member, io.BytesIO(text.encode()))
        for target, source in recipe.files.items():
            # A directory gives only its contents, so that one such as /etc keeps its own mode.
            for item in Path(source).iterdir() if Path(source).is_dir() else [Path(source)]:
                archive.add(item, str(target / item.relative_to(source)), filter=_owned_by_root)


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)
