"""Real guests, through the router. They are emulated and slow, so each one shows as much as it can."""

import base64
import contextlib
import hashlib
import json
import socket
import socketserver
import struct
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.commands import processes, run, wait_for
from tests.support.machines import kill, starter_of, supervisor_of
from tests.support.pool import outcome
from tests.support.web import WebServer
from tests.vm.guests import PATIENCE, PRELUDE
from vacuum import site
from vacuum.quarantine.entry import Entry
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

pytestmark = [pytest.mark.vm, pytest.mark.timeout(900)]

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 admin@example.org\n"
SECRET = "s3cr3t-hostkey-51ab"
LINK_LOCAL = "169.254.7.7"  # This test's own stand-in for a service on the node's link.
# The outside world, the gateway (where emulators put the node's loopback), the node, and its own gateway.
HOSTS = f"{EXPERIMENT_ADDRESS} 169.254.169.253 192.0.2.1 192.0.2.254 {LINK_LOCAL}"

PILOT = """
while put heartbeat alive >/dev/null; do sleep 1; done &
put cpus $(nproc)/$(get ##user_data_jobfeatures_url##/allocated_cpu)
put memory "$(awk '/MemTotal/ {print $2}' /proc/meminfo) $(get ##user_data_jobfeatures_url##/max_rss_bytes)"
put name "$(hostname) ##user_data_machine_hostname##"
put key "$(get http://169.254.169.254/2009-04-04/meta-data/public-keys/0/openssh-key)"
put scratch $(cat /sys/block/vdb/size)
put root $(cat /sys/block/vda/size)
echo left by the guest | dd of=/dev/vda conv=fsync
: '##user_data_option_hostkey##'
"""
DISK_PILOT = """
sleep 1; logger from the pilot
reaches() { nc -w 5 $1 ##user_data_option_port## -e true && echo yes || echo no; }
put reach "$(for host in ##user_data_option_hosts##; do reaches $host; done | xargs)"
put task "$(get http://queue.example.org:##user_data_option_web_port##/task)"
mount -o ro -t iso9660 "$(findfs LABEL=cidata)" /mnt && cmp /mnt/user-data /user_data
put seed "$? $(cat /mnt/meta-data)"
dd if=/dev/zero of=/tmp/ballast bs=1M count=100
say 200 Work done
"""
CD_PILOT = """
mount -t iso9660 /dev/sr1 /mnt && . /mnt/context.sh && echo $EC2_USER_DATA | base64 -d | cmp - /user_data
put context "$? $(cat /mnt/$ROOT_PUBKEY)"
say 300 Nothing to do
"""


class NameServer(socketserver.BaseRequestHandler):
    """The node's resolver, on loopback. Every name is the experiment's server."""

    def handle(self):
        query, connection = self.request
        question = query[12 : query.index(0, 12) + 5]
        address = bytes.fromhex("c00c 0001 0001 0000003c 0004") + socket.inet_aton(EXPERIMENT_ADDRESS)
        answers = [address] if question.endswith(b"\0\1\0\1") else []
        header = query[:2] + struct.pack(">5H", 0x8180, 1, len(answers), 0, 0)
        connection.sendto(b"".join([header, question, *answers]), self.client_address)


class Logger(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.lines.append(self.request[0])


@contextlib.contextmanager
def serving(address, handler):
    with socketserver.UDPServer(address, handler) as server:
        server.lines = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def entry_of(name):
    entries = [Entry(path) for path in site.QUARANTINE_DIR.iterdir()]
    return next(
        (entry for entry in entries if (record := entry.record()) and record.machinetype == name), None
    )


def output(name, file):
    return (entry_of(name).joboutputs / file).read_text()


def processes_of(name):
    """QEMU, and those that hold the console: its host process and that one's parents."""
    held = run("find", *Path("/proc").glob("[0-9]*/fd"), "-lname", entry_of(name).console, check=False).stdout
    return {int(link.split("/")[2]) for link in held.split()} - set(processes("bin/vacuum-supervisor"))


@pytest.fixture(scope="module")
def site_(start_pool, guests):
    pool = start_pool("VACUUM_SWEEP_SECONDS = 3")
    (key := pool.directory / "root.pub").write_text(KEY)

    def machinetype(name, script, **keys):
        (template := pool.directory / name).write_text(PRELUDE + script)
        usual = {"machine_model": "vm-raw", "root_image": guests / "small.qcow2", "user_data": template}
        sizes = {"htcondor_memory": 512, "htcondor_max_machines": 1, "htcondor_idle_jobs": 1}
        return pool.machinetype(name, root_public_key=key, **usual | sizes | keys)

    def ended(name):
        return wait_for(lambda: pool.ended(name), PATIENCE)[0]

    return SimpleNamespace(pool=pool, machinetype=machinetype, ended=ended)


@pytest.fixture(scope="module")
def layouts(site_, guests):
    """One machine of each disk layout, first on a node that may not emulate."""
    run("ip", "address", "replace", f"{LINK_LOCAL}/32", "dev", "lab0")
    with (
        WebServer() as web,
        socket.create_server(("0.0.0.0", 0)) as service,
        serving(("127.0.0.1", 53), NameServer),
        serving((EXPERIMENT_ADDRESS, 514), Logger) as logger,
    ):
        web.pages = {
            "/task": (200, {}, b"task 7"),
            "/cernvm.iso": (200, {}, (guests / "small.iso").read_bytes()),
        }
        common = {
            "heartbeat_file": "heartbeat",
            "disk_gb_per_processor": 1.024,
            "user_data_option_hostkey": SECRET,
        }
        options = {
            "user_data_option_web_port": web.server_port,
            "user_data_option_port": service.getsockname()[1],
            "user_data_option_hosts": HOSTS,
        }
        cernvm = {"machine_model": "cernvm3", "root_image": f"{web.url}/cernvm.iso", "htcondor_cpus": 2}
        types = (
            site_.machinetype("disk", PILOT + DISK_PILOT, **common, **options),
            site_.machinetype("cd", PILOT + CD_PILOT, **common, **cernvm),
        )
        site_.pool.configure(*types)
        routed = 'VacuumMachineType == "disk" && RoutedFromJobId isnt undefined'
        strict = wait_for(lambda: site_.pool.queue(routed))[0]
        analysis = run("condor_q", "-better-analyze", f"{strict['ClusterId']}.{strict['ProcId']}").stdout
        settings = {"allow_emulation": "true", "central_syslog": f"@{EXPERIMENT_ADDRESS}"}
        site_.pool.configure(*types, **settings)
        wait_for(lambda: entry_of("disk") and entry_of("cd"), PATIENCE)
        site_.pool.configure(*types, **settings, draining="yes")
        return SimpleNamespace(
            analysis=analysis, logged=logger.lines, disk=site_.ended("disk"), cd=site_.ended("cd")
        )


def test_a_node_without_kvm_matches_only_where_emulation_is_allowed(layouts):
    assert "No machines matched" in layouts.analysis or "0 slots match" in layouts.analysis
    assert "vm-raw: KVM does not work" in run("condor_status", "-af", "VacuumFaults").stdout


def test_both_layouts_leave_their_shutdown_message(layouts):
    assert (outcome(layouts.disk), outcome(layouts.cd)) == ("200 Work done", "300 Nothing to do")


@pytest.mark.parametrize(("name", "cpus"), [("disk", 1), ("cd", 2)])
def test_the_guest_has_what_its_features_say(layouts, name, cpus):
    assert output(name, "heartbeat") == "alive"
    assert output(name, "cpus") == f"{cpus}/{cpus}"
    assert output(name, "key") == KEY.strip()
    assert output(name, "name").split() == [f"{name}-{entry_of(name).record().uuid[:8]}"] * 2
    usable_kb, feature = map(int, output(name, "memory").split())
    assert 0.8 * feature < usable_kb * 1024 < feature < 512 * 2**20
    assert output(name, "scratch") == str(2_000_000 * cpus)


def test_the_root_disk_is_the_image_or_blank(layouts):
    assert (output("disk", "root"), output("cd", "root")) == (str(40 * 2048), "4000000")


def test_the_context_comes_on_a_cd_or_a_seed(layouts):
    assert output("cd", "context") == f"0 {KEY.strip()}"
    status, metadata = output("disk", "seed").split(" ", 1)
    assert (status, json.loads(metadata)["public-keys"]) == ("0", [KEY.strip()])


def test_the_guest_reaches_only_the_outside_world(layouts):
    assert (output("disk", "task"), output("disk", "reach")) == ("task 7", "yes no no no no")
    assert "169.254.169" not in run("ip", "address").stdout


def test_a_guest_without_rsyslog_logs_centrally_too(layouts):
    assert any(b"from the pilot" in line for line in layouts.logged)


def test_writes_reach_the_quarantine_and_not_the_image(layouts, guests, tmp_path):
    entry, cached = entry_of("disk"), site.IMAGE_DIR / "sha256" / layouts.disk["ChirpImageDigest"][7:]
    assert cached.read_bytes() == (guests / "small.qcow2").read_bytes()
    cached.unlink()  # As when it is evicted.
    run("qemu-img", "dd", f"if={entry.disks}/root.qcow2", f"of={tmp_path}/sector", "count=1")
    assert (tmp_path / "sector").read_bytes().startswith(b"left by the guest")
    digest = hashlib.sha256((guests / "small.qcow2").read_bytes()).hexdigest()
    assert layouts.disk["ChirpImageDigest"] == f"sha256:{digest}"
    assert "Linux version" in entry.console.read_text()


def test_no_key_reaches_the_quarantine(layouts):
    encoded = [base64.b64encode(SECRET[shift : shift + 15].encode()).decode() for shift in range(3)]
    assert not run("grep", "-rlF", "\n".join([SECRET, *encoded]), site.QUARANTINE_DIR, check=False).stdout


def test_the_ad_has_the_guests_cpu_time_and_memory(layouts):
    assert 3 < layouts.disk["ChirpGuestCpuSeconds"] < 2 * layouts.disk["RemoteWallClockTime"]
    assert 200 < layouts.disk["ChirpGuestMemoryMB"] < 700


@pytest.mark.parametrize("victim", ["supervisor", "starter"])
def test_no_vm_survives_sigkill(site_, victim):
    script = "echo written | dd of=/dev/vdb conv=fsync; put log started; sleep 900"
    site_.pool.configure(machinetype := site_.machinetype(victim, script), allow_emulation="true")
    entry = wait_for(lambda: entry_of(victim), PATIENCE)
    site_.pool.configure(machinetype, allow_emulation="true", draining="yes")
    wait_for((entry.joboutputs / "log").exists, PATIENCE)
    guest, (machine,) = processes_of(victim), site_.pool.running(victim)
    assert guest & set(processes("qemu-system"))
    kill(supervisor_of(machine) if victim == "supervisor" else starter_of(machine))

    wait_for(lambda: entry.record().ended)
    assert not guest & set(processes("."))
    assert entry.record().image_digest
    assert "Linux version" in entry.console.read_text()
    assert "written" in run("qemu-io", "-r", "-c", "read -v 0 16", entry.disks / "scratch.qcow2").stdout
    assert run("qemu-img", "check", entry.disks / "root.qcow2").returncode == 0
