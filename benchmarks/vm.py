"""What a VM job costs beyond bare QEMU, beside HTCondor's own VM universe.

Every guest is emulated. A job's time is the life of its starter, so it includes file transfer, the hooks and
the quarantine, and leaves out matchmaking. Images are cached. The Linux guest boots, fetches its user data
and powers off; since its own time varies, the cost is also measured on a boot sector that ends at once.
"""

import os
import select
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import figure
from tests.support.commands import processes, run, wait_for
from tests.support.pool import SitePool
from tests.vm.guests import PRELUDE, boot_sector, small_guests
from vacuum.machine.runtimes.vm import with_overhead

MEMORY_MB = 320
RESET = "baf90c b006 ee f4"

# The VM universe needs a libvirtd, and starts only if a /dev/kvm can be opened. It gets an empty file, and
# its own XML script with emulation in place of KVM.
LIBVIRTD = """user = "root"\ngroup = "root"\nsecurity_driver = "none"\ncgroup_controllers = []
namespaces = []\nremember_owner = 0\nmax_core = 0\nstdio_handler = "file"\n"""
XML_SCRIPT = """#!/bin/sh
awk -f /usr/libexec/condor/libvirt_simple_script.awk |
    sed "s/type='kvm'/type='qemu'/; s/host-passthrough/maximum/"
"""
UNIVERSE = "VM_TYPE = kvm\nVM_MEMORY = 4096\nVM_NETWORKING = false\nLIBVIRT_XML_SCRIPT = /srv/xml-script\n"

seen_starters = set()


def next_starter():
    # The forks of a starter have its command line, until they exec.
    (startd,) = run("pgrep", "--oldest", "--exact", "condor_startd").stdout.split()
    children = ("pgrep", "--parent", startd, "--full", "^condor_starter .*-a slot")
    (pid,) = wait_for(lambda: set(map(int, run(*children, check=False).stdout.split())) - seen_starters)
    seen_starters.add(pid)
    return pid


def lifetime(pid):
    ticks = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19])
    select.select([os.pidfd_open(pid)], [], [])
    return time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")


def start_job(image):
    """One machine of a new type, which then drains."""
    keys = {"machine_model": "vm-raw", "root_image": image, "user_data": template, "htcondor_max_machines": 1}
    machinetype = pool.machinetype(
        f"vm{len(seen_starters)}", htcondor_memory=with_overhead(MEMORY_MB), **keys
    )
    pool.configure(machinetype, allow_emulation="true")
    starter = next_starter()
    pool.configure(machinetype, allow_emulation="true", draining="yes")
    return starter


def bare_qemu(image, kind):
    """Its network is closed, and a file answers at the metadata address inside it."""
    network = (
        f"user,model=virtio,restrict=on,guestfwd=tcp:169.254.169.254:80-cmd:cat {reply},net=169.254.169.0/24"
    )
    options = f"-accel tcg -cpu max -m {MEMORY_MB} -display none -no-reboot -serial file:/tmp/console".split()
    began = time.monotonic()
    run(
        "qemu-system-x86_64",
        *options,
        "-nic",
        network,
        "-drive",
        f"file={image},format={kind},if=virtio,snapshot=on",
    )
    return time.monotonic() - began


def memory_mb(pid, file, field):
    line = next(
        line for line in Path(f"/proc/{pid}/{file}").read_text().splitlines() if line.startswith(field)
    )
    return int(line.split()[1]) * 1024 / 1e6


linux = small_guests() / "small.qcow2"
Path("/dev/kvm").touch(mode=0o600)
Path("/etc/libvirt/qemu.conf").write_text(LIBVIRTD)
Path("/srv/xml-script").write_text(XML_SCRIPT)
Path("/srv/xml-script").chmod(0o755)
libvirtd = subprocess.Popen(["libvirtd"], stderr=subprocess.DEVNULL)
wait_for(Path("/run/libvirt/libvirt-sock").exists)
pool = SitePool(UNIVERSE)
pool.start()
(template := pool.directory / "user_data").write_text(PRELUDE + "say 300 Booted\n")
(reply := pool.directory / "reply").write_text("HTTP/1.0 200 OK\r\n\r\n#!/bin/sh\n")

pool.submit(
    f"""universe = vm\nexecutable = guest\nvm_type = kvm\nvm_memory = {MEMORY_MB}\nvm_no_output_vm = true
    vm_disk = {linux.name}:vda:w:qcow2\ntransfer_input_files = {linux}\nshould_transfer_files = yes\nqueue"""
)
universe = ThreadPoolExecutor().submit(lifetime, next_starter())
wait_for(lambda: processes("^/usr/bin/qemu-system.* -name guest="))
wait_for(
    lambda: not processes("^/usr/bin/qemu-system.* -name guest=")
)  # Its starter only sleeps from here on.

starter = start_job(linux)  # Fills the caches.
wait_for(lambda: processes("guest=vacuum"))
time.sleep(3)
supervisor, host = processes("bin/vacuum-supervisor")[0], processes("^/opt/.*python.*vm.host")[0]
peaks = [memory_mb(pid, "status", "VmHWM") for pid in (supervisor, host)]
together = sum(memory_mb(pid, "smaps_rollup", "Pss:") for pid in (supervisor, host))
lifetime(starter)

pairs = [(bare_qemu(linux, "qcow2"), lifetime(start_job(linux))) for _ in range(2)]
bare, ours = map(min, zip(*pairs, strict=True))
figure("Linux guest, bare QEMU", bare, "s")
figure("Linux guest, a vacuum job takes longer by", ours - bare, "s", at_most=3)
figure("Linux guest, a VM universe job takes longer by", universe.result() - bare, "s")
assert {machine["ChirpShutdownMessage"] for machine in pool.history("ChirpShutdownCode > 0")} == {"Booted"}

for size, label in ((2**20, "1 MiB"), (2**31, "2 GiB")):
    image = boot_sector(pool.directory / f"{size}.raw", RESET, size)
    lifetime(start_job(image))
    extra = statistics.median(lifetime(start_job(image)) - bare_qemu(image, "raw") for _ in range(3))
    figure(f"boot sector on a {label} image, a vacuum job takes longer by", extra, "s", at_most=3)

figure("supervisor's peak resident memory", peaks[0], "MB", at_most=60)
figure("peak resident memory of the VM's host process, with libvirt", peaks[1], "MB")
figure("both together, with shared pages divided among their users", together, "MB", at_most=60)
pool.stop()
libvirtd.terminate()
