"""VMs that go wrong, and who is blamed. `vacuum run` is the supervisor with no pool."""

import os
import signal
import struct
import subprocess

import pytest

from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.pool import section
from tests.vm.guests import PATIENCE, PRELUDE, boot_sector
from vacuum.machine.runtimes.vm import VmRuntime, qemu, with_overhead
from vacuum.machine.spec import Slot

pytestmark = pytest.mark.vm

HALT = "f4 ebfd"
PANIC = f"ba0505 b001 ee {HALT}"  # Write 1 to the pvpanic port.
# Write sector after sector through the BIOS: int 13h, function 43h, with a packet at 7c20h.
FILL_THE_DISK = "31c0 8ed8 be207c b80043 cd13 6683440840 ebf1" + " 00" * 13 + " 1000 4000 007c 0000 01"


@pytest.fixture
def configure(public_path):
    def configure(image, script="", allow_emulation="true", **keys):
        (public_path / "pilot").write_text(PRELUDE + script)
        keys = {"machine_model": "vm-raw", "root_image": image, "user_data": "pilot"} | keys
        settings = section("settings", allow_emulation=allow_emulation, mb_per_processor=448)
        (public_path / "a.conf").write_text(settings + section("machinetype a", **keys))
        return ["run", "a", "--config", public_path]

    return configure


def message(command, **options):
    return vacuum(*command, check=False, **options).stdout.strip()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-b", "/etc/passwd", "-F", "raw"], "names a backing file"),
        (["-o", "data_file=data"], "names a data file"),
        (["-f", "vmdk"], "is not qcow2, an ISO, or a raw disk"),
        (["-f", "qed", "-b", "/etc/passwd", "-F", "raw"], "is not qcow2, an ISO, or a raw disk"),
    ],
)
def test_an_image_that_could_name_a_file_of_the_node_is_refused(configure, public_path, options, cause):
    run("qemu-img", "create", "-f", "qcow2", *options, "image", "1M", cwd=public_path)
    assert message(configure(public_path / "image")).startswith(f"600 Experiment fault: the image {cause}")


@pytest.mark.parametrize(
    ("offset", "value", "cause"), [(32, 2, "encrypted"), (4, 9, "damaged: Unsupported qcow2 version 9")]
)
def test_an_image_that_qemu_cannot_open_is_refused(configure, public_path, offset, value, cause):
    run("qemu-img", "create", "-f", "qcow2", image := public_path / "image", "1M")
    with image.open("r+b") as stream:
        os.pwrite(stream.fileno(), struct.pack(">I", value), offset)
    assert message(configure(image)) == f"600 Experiment fault: the image is {cause}"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"machine_model": "cernvm4"}, "cernvm4 boots an ISO; use vm-raw for a disk image"),
        ({"scratch_device": "vda"}, "root_device and scratch_device put two disks at vda"),
        ({"root_device": "sde"}, "root_device or scratch_device is hde, and IDE ends at hdd"),
        ({"boot_seconds": 2, "root_device": "hda"}, "the guest never booted: no sign of life in 2 seconds"),
    ],
)
def test_the_experiments_faults(configure, public_path, keys, cause):
    image = boot_sector(public_path / "a 'disk' & <more>, too", HALT)
    assert message(configure(image, **keys)) == f"600 Experiment fault: {cause}"


def test_a_kernel_panic_is_not_taken_for_an_end_of_work(configure, public_path):
    image = boot_sector(public_path / "image", PANIC)
    assert message(configure(image, fizzle_seconds=0)) == "600 Experiment fault: the guest's kernel panicked"


def test_a_disk_with_nothing_to_boot_ends_at_once(configure, public_path):
    run("qemu-img", "create", "-f", "qcow2", public_path / "blank", "1G")
    expected = "600 Experiment fault: the guest never booted: it ended with no sign of life"
    assert message(configure(public_path / "blank")) == expected


def test_a_node_without_kvm_does_not_emulate_unasked(configure, public_path):
    command = configure(boot_sector(public_path / "disk", HALT), allow_emulation="false")
    assert message(command).startswith("500 Node fault: KVM does not work, and allow_emulation is off")


def test_a_full_disk_is_the_nodes_fault(configure, public_path):
    (full := public_path / "full").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=3m", "full", full)
    try:
        command = configure(boot_sector(public_path / "disk", FILL_THE_DISK))
        # As a user, whose machine's disks are in its temporary directory.
        result = message(command, user="user", env=os.environ | {"TMPDIR": str(full), "HOME": "/"})
    finally:
        run("umount", "--lazy", full)
    assert result == "500 Node fault: cannot write the guest's disk: no space is left for it"


def test_a_killed_qemu_is_the_nodes_fault(configure, public_path):
    command = ["vacuum", *configure(boot_sector(public_path / "disk", HALT))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as machine:
        (pid,) = wait_for(lambda: processes("qemu-system.*guest=vacuum"))
        os.kill(pid, signal.SIGKILL)
        assert machine.communicate(timeout=60)[0].startswith("500 Node fault: ")


def test_a_guest_with_no_heartbeat_gets_the_power_button(configure, guests):
    # A VM that is stopped before QEMU has been started just ends, so the first check must not come sooner.
    keys = {"heartbeat_file": "beat", "heartbeat_seconds": 1, "fizzle_seconds": 15, "grace_seconds": PATIENCE}
    result = vacuum(*configure(guests / "small.raw", "sleep 900", **keys), "--console", check=False)
    assert result.stdout == "700 Heartbeat file not created\n"
    assert "power button\n" in result.stderr


def test_the_probe_runs_a_guest(monkeypatch):
    assert qemu.accelerator_fault("tcg") is None
    monkeypatch.setattr(qemu, "_PROBE_SECONDS", 1)
    monkeypatch.setattr(qemu, "_BOOT_SECTOR", bytes.fromhex(HALT).ljust(510, b"\0") + b"\x55\xaa")
    assert qemu.accelerator_fault("tcg") == "a trial guest hangs"


@pytest.mark.parametrize("guest_mb", [64, 255, 256, 2048, 3000, 500_000])
def test_a_slot_with_the_overhead_holds_its_guest(guest_mb):
    assert VmRuntime.guest_slot(Slot("", 1, with_overhead(guest_mb))).memory_mb == guest_mb
