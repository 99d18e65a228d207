"""The commands that put the software on a host that has HTCondor and nothing of the vacuum's."""

import tempfile
from pathlib import Path

import pytest

from tests.support import manual
from tests.support.commands import run, wait_for
from tests.support.hosts import Host
from tests.support.wheels import write_wheels

pytestmark = pytest.mark.pool

CONDOR = "use role : CentralManager\nuse role : Submit\nCONDOR_HOST = $(FULL_HOSTNAME)\nENABLE_IPV6 = false\n"
FORGET = """cp -a /etc /run/etc; mount --bind /run/etc /etc; mount -t tmpfs -o mode=755 private /opt
    userdel vacuum; rm -f /etc/vacuum.conf"""


@pytest.fixture(scope="module")
def shell():
    """Runs a script as root in the checkout, on a host whose accounts and /opt are its own."""
    run("ip", "link", "add", "fresh0", "up", "type", "bridge")
    host = Host("fresh", "203.0.113.9", "fresh0")
    try:
        with tempfile.TemporaryDirectory(dir="/srv") as wheels:
            write_wheels(Path(wheels))
            host.shell(f"{FORGET}; echo {host.address} {host.name} >>/etc/hosts")
            host.write("/etc/pip.conf", f"[install]\nno-index = yes\nfind-links = {wheels}\ncompile = no\n")
            host.write("/etc/condor/config.d/50-site.conf", CONDOR)
            host.shell("condor_master </dev/null >/dev/null 2>&1")
            yield lambda script, **options: host.shell(f"cd '{manual.ROOT}'\n{script}", **options)
    finally:
        host.stop()
        run("ip", "link", "delete", "fresh0")


@pytest.fixture(scope="module")
def installed(shell):
    shell(manual.block("README", "python3.15 -m venv"))


def has(shell, module):
    return shell(f"/opt/vacuum/bin/python -c 'import {module}'", check=False).returncode == 0


def test_the_readmes_lines_start_the_vacuum_under_its_own_account(shell, installed):
    assert wait_for(
        lambda: shell("pgrep -u vacuum -f '/opt/vacuum/bin/[v]acuum pressure'", check=False).stdout
    )
    assert wait_for(lambda: "example" in shell("vacuum status", check=False).stdout)
    assert (has(shell, "matplotlib"), has(shell, "libvirt")) == (False, False)


def test_a_dry_run_lists_the_steps_that_installing_then_takes(shell, installed):
    drop_in = "/etc/condor/config.d/99-vacuum-worker.conf"
    listed = shell(manual.command("install", "vacuum install --dry-run")).stdout
    assert f"would write {drop_in}" in listed
    assert shell(f"test -e {drop_in}", check=False).returncode == 1
    shell(manual.command("packages", "vacuum install"))
    assert "VACUUM_BIN = /opt/vacuum/bin\n" in shell(f"cat {drop_in}").stdout


def test_the_account_joins_the_groups_for_docker_and_kvm(shell, installed):
    shell(manual.command("containers", "usermod"))
    shell(manual.command("virtual-machines", "usermod -aG"))
    assert set(shell("id -Gn vacuum").stdout.split()) == {"vacuum", "docker", "kvm"}


@pytest.mark.slow
def test_the_install_pages_lines_bring_the_extras(shell, installed):
    shell("rm -r /opt/vacuum")
    shell(manual.block("install", "python3.15 -m venv"))
    assert (has(shell, "vacuum.cli, matplotlib.pyplot"), has(shell, "libvirt")) == (True, False)
    shell(manual.command("virtual-machines", "pip install"))
    assert has(shell, "libvirt, pycdlib")
