"""`vacuum submit` on the real pool, as an ordinary user."""

import hashlib
import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.commands import processes, run, vacuum, wait_for
from tests.support.pool import CONFIG
from tests.support.web import WebServer
from tests.vm.guests import PATIENCE

pytestmark = [pytest.mark.vm, pytest.mark.timeout(900)]

ANALYSIS = """#!/bin/sh
printf '[%s]' "$@" $(nproc); echo
echo careful >/dev/stderr
mkdir plots && tr a-z A-Z <'data/a, b.txt' >'plots/ü $(x).txt'
echo more >>notes
touch -d '2001-01-01 00:00' old
ln -s /etc/passwd link
sleep 900 &
exit 3
"""
COUNTER = """#!/bin/sh
echo boot; echo on the disk | dd of=/dev/vda conv=fsync 2>/dev/null
count=0
until wget -q -O /dev/null "$1/stop/$count" 2>/dev/null; do count=$((count + 1)); echo $count; sleep 0.5; done
dd if=/dev/vda iflag=direct count=1 2>/dev/null | head -n 1 >disk
"""


@pytest.fixture(scope="module")
def pool(start_pool):
    return start_pool()


@pytest.fixture
def home(pool, request):
    (home := pool.directory / request.node.name.partition("[")[0]).mkdir(exist_ok=True)
    home.chmod(0o777)
    return home


@pytest.fixture
def submit(home, guests):
    def submit(script, *options, image=guests / "small.qcow2", **more):
        (home / "my script").write_bytes(script.encode())
        usual = ("--allow-emulation", "--memory", 256, "--disk", 1, "--directory", "run $(1)")
        return vacuum("submit", image, "my script", *usual, *options, user="user", cwd=home, **more)

    return submit


def job_ad(pool, job):
    return wait_for(lambda: pool.history(f"ClusterId == {job.split('.')[0]}"), PATIENCE)[0]


def test_a_script_returns_its_files_and_exit_status(pool, home, submit, guests):
    (home / "data").mkdir()
    for name in ("data/a, b.txt", "notes"):
        (home / name).write_text("text\n")
        os.utime(home / name, (1e9, 1e9))
    arguments = ["--input", "data", "--input", "notes", "--cpus", 2, "--wait", "--", "-n", "it's $HOME\n", ""]
    result = submit(ANALYSIS, *arguments, check=False)
    assert (result.returncode, result.stdout) == (3, "[-n][it's $HOME\n][][2]\n"), result.stderr
    assert result.stderr.endswith("\ncareful\nError: The script exited with 3\n")

    results = home / "run $(1)/results"
    files = {
        str(path.relative_to(results)): path.read_text()
        for path in results.glob("files/**")
        if path.is_file()
    }
    assert files == {"files/plots/ü $(x).txt": "TEXT\n", "files/notes": "text\nmore\n", "files/old": ""}
    with tarfile.open(results / "links.tar") as links:
        assert [(link.name, link.linkname) for link in links] == [("./link", "/etc/passwd")]

    digest = hashlib.sha256((guests / "small.qcow2").read_bytes()).hexdigest()
    ad, record = job_ad(pool, result.stderr.split()[2]), json.loads((results / "result.json").read_text())
    assert (record["image_sha256"], ad["ChirpImageDigest"]) == (digest, f"sha256:{digest}")
    assert (ad["Owner"], ad["ExitCode"], ad["NumJobStarts"]) == ("user", 3, 1)
    assert ad["ChirpGuestCpuSeconds"] == record["cpu_seconds"] > 3
    assert not run("find", "/var/lib/htcondor-vacuum", "-user", "user").stdout


@pytest.fixture
def pages_job(home, guests):
    """The research page's command, with its files in `home`."""
    shutil.copy(guests / "small.qcow2", home / "analysis.qcow2")
    (home / "data").mkdir()
    (home / "data/points").write_text("1 2 3\n")
    (home / "fit.sh").write_text("#!/bin/sh\necho $(id -u) $PWD $(nproc); cp data/points fitted\n")
    return manual.command("research", "vacuum submit analysis.qcow2 fit.sh --input")


def test_the_pages_job_waits_for_a_slot_of_its_size(pool, home, pages_job):
    """No node has KVM, so it does not start."""
    with manual.running(pages_job, user="user", cwd=home) as process:
        (ad,) = wait_for(lambda: pool.queue("JobStatus == 1"))
        assert process.poll() is None
    run("condor_rm", ad["ClusterId"])
    (directory,) = home.glob("fit-*")
    request = json.loads((directory / "request.json").read_text())
    assert (ad["RequestCpus"], request["memory_mb"], request["wall_seconds"]) == (4, 8000, 6 * 3600)
    with tarfile.open(directory / "input.tar") as inputs:
        assert {"fit.sh", "data/points"} <= set(inputs.getnames())


@pytest.mark.slow
def test_the_pages_job_runs_on_its_input(pool, home, pages_job):
    pool.configure(allow_emulation="true")
    try:
        assert manual.shell(pages_job, user="user", cwd=home).stdout == "0 /job 4\n"
    finally:
        CONFIG.unlink()
    assert [path.read_text() for path in home.glob("fit-*/results/files/fitted")] == ["1 2 3\n"]


def test_a_saved_counter_carries_on_in_another_slot(pool, home, submit, guests):
    with WebServer() as web:
        web.pages["/image"] = (200, {}, (guests / "small.qcow2").read_bytes())

        def counts():
            return [int(path.split("/")[2]) for path, _ in web.requests if path.startswith("/stop/")]

        job = json.loads(submit(COUNTER, web.url, "--resumable", "--json", image=f"{web.url}/image").stdout)[
            "job"
        ]
        places, seen = set(), 0
        for _ in range(2):
            wait_for(lambda: len(counts()) > seen + 2, PATIENCE)  # noqa: B023
            (qemu,) = processes("qemu-system.*guest=vacuum")
            places |= set(Path("/var/lib/condor/execute").glob("dir_*"))
            run("condor_vacate_job", job, user="user")
            wait_for(lambda: qemu not in processes("qemu-system"), PATIENCE)  # noqa: B023
            seen = len(counts())
        web.pages |= {f"/stop/{count}": (200, {}, b"") for count in range(max(counts()) + 3, 9999)}
        ad = job_ad(pool, job)

    results = home / "run $(1)/results"
    boot, *counted = (results / "stdout").read_text().split()
    assert (boot, counted) == ("boot", [str(count + 1) for count in range(max(counts()))])
    assert counts() == sorted(counts())
    assert ad["ChirpSaved"]
    assert (results / "files/disk").read_text() == "on the disk\n"
    assert (json.loads((results / "result.json").read_text())["resumes"], len(places)) == (2, 2)
    assert (ad["NumJobStarts"], ad["ExitCode"]) == (3, 0)
    assert (
        sorted(path.name for path in results.iterdir())
        == "console.log files result.json stderr stdout".split()
    )


def test_an_overdue_script_is_stopped_and_its_output_returns(home, submit):
    result = submit("echo half >done; sleep 900", "--wall-time", "3s", "--wait", "--json", check=False)
    assert (result.returncode, json.loads(result.stdout)["message"]) == (
        124,
        "The script exceeded its wall time of 3 seconds",
    )
    assert (home / "run $(1)/results/files/done").read_text() == "half\n"


def test_condor_rm_destroys_the_vm(pool, submit):
    job = json.loads(submit("sleep 900", "--resumable", "--json").stdout)["job"]
    wait_for(lambda: processes("qemu-system.*guest=vacuum"), PATIENCE)
    run("condor_rm", job, user="user")
    assert job_ad(pool, job)["JobStatus"] == 3
    assert wait_for(lambda: not processes("qemu-system|passt|vm.host"), 20)


def test_a_broken_node_is_tried_three_times(pool, submit):
    run("chmod", "o-x", "/usr/bin/qemu-img")
    try:
        result = json.loads(submit("true", "--wait", "--json", check=False).stdout)
    finally:
        run("chmod", "o+x", "/usr/bin/qemu-img")
    assert (result["exit_status"], job_ad(pool, result["job"])["NumJobStarts"]) == (125, 3)
    assert result["message"] == "Node fault: qemu-img is missing; install the qemu-utils package"


def test_the_sites_settings_apply(home, submit):
    (home / "a.conf").write_text("[settings]\ncentral_syslog = @log.example.org\n[machinetype broken]\n")
    job = json.loads(submit("true", "--config", "a.conf", "--requirements", "false", "--json").stdout)["job"]
    run("condor_rm", job)
    request = json.loads((home / "run $(1)/request.json").read_text())
    assert request["settings"]["central_syslog"] == ["@log.example.org"]


def test_an_image_that_has_changed_is_not_run(submit, guests):
    with WebServer() as web:
        web.pages["/image"] = (200, {}, (guests / "small.qcow2").read_bytes())
        result = submit("true", "--sha256", "0" * 64, "--wait", image=f"{web.url}/image", check=False)
    assert result.returncode == 125
    assert "has the wrong SHA-256" in result.stderr


@pytest.mark.parametrize(
    ("script", "options", "cause"),
    [
        ("true", ["--sha256", "0" * 64], "has the SHA-256"),
        ("true", ["--wall-time", "soon"], "is not a time"),
        ("true", ["--ssh-key", "my script"], "is not an OpenSSH public key"),
        ("true", ["--input", "/etc/hosts", "--input", "/etc/../etc/hosts"], "would have the same name"),
        ("true", ["--requirements", "Cpus >"], "is not a ClassAd expression"),
        ("#!/bin/sh\r\ntrue\r\n", [], "CRLF line ends"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(pool, home, submit, script, options, cause):
    result = submit(script, *options, check=False)
    assert result.returncode
    assert cause in result.stderr.splitlines()[-1]
    assert ([path.name for path in home.iterdir()], pool.queue("JobStatus <= 2")) == (["my script"], [])
