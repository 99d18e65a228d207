"""The install page's own commands, on three hosts of a pool with routes, slot users and hooks of its own."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support import manual
from tests.support.commands import run, wait_for
from tests.support.hosts import DOMAIN, Host
from tests.support.pool import condor_version

pytestmark = pytest.mark.pool

*INSTALL, UNINSTALL = manual.blocks("install", "# on ")
SPEED = (
    (manual.ROOT / "vacuum/testbed/pool.conf")
    .read_text()
    .partition("# The machines here")[2]
    .partition("\n")[2]
)
COMMON = f"""CONDOR_HOST = manager.{DOMAIN}
    UID_DOMAIN = {DOMAIN}
    ENABLE_IPV6 = false
    # With a negotiation every 2 s, the schedd and the negotiator often authenticate to each other at once.
    # Both then block for 20 s, which is also when a query of the schedd gives up.
    SCHEDD_SEND_RESCHEDULE = false
    {SPEED}"""
ROLES = {
    "manager": "use role : CentralManager",
    "submit": """use role : Submit
        DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER
        JOB_ROUTER_ROUTE_NAMES = Site
        JOB_ROUTER_ROUTE_Site @=end
          UNIVERSE vanilla
          REQUIREMENTS true
          SET Requirements true
        @end""",
    "worker": """use role : Execute
        STARTER_ALLOW_RUNAS_OWNER = false
        SLOT1_1_USER = daemon
        STARTER_DEFAULT_JOB_HOOK_KEYWORD = SITE
        SITE_HOOK_PREPARE_JOB = /run/site-hook""",
}
SETTINGS = "condor_config_val -dump | grep -v -E '^#|^(P?PID|RANDOM|DETECTED)'"


def follow(blocks, hosts):
    """Run each block on the hosts that its first line names."""
    printed = ""
    for script in blocks:
        for name in script.splitlines()[0].removeprefix("# on ").split(" and "):
            printed += hosts[name].shell(script).stdout
    return printed


@pytest.fixture(scope="module")
def site(image):
    run("ip", "link", "add", "site0", "up", "type", "bridge")
    run("ip", "address", "add", "203.0.113.1/24", "dev", "site0")
    hosts = {name: Host(name, f"203.0.113.{number}", "site0") for number, name in enumerate(ROLES, start=2)}
    try:
        with Path("/etc/hosts").open("a") as names:
            names.writelines(f"{host.address} {host.name}\n" for host in hosts.values())
        yield install(hosts, image)
    finally:
        for host in hosts.values():
            host.stop()
        run("ip", "link", "delete", "site0")


def install(hosts, image):
    manager, submit, worker = hosts.values()
    for name, host in hosts.items():
        host.write("/etc/condor/config.d/50-site.conf", f"{COMMON}\n{ROLES[name]}\n")
    worker.write("/run/site-hook", "#!/bin/sh\nid -un >>/run/site-hook-calls\n")
    worker.shell("chmod 755 /run/site-hook; install -m 666 /dev/null /run/site-hook-calls")
    manager.shell("condor_master </dev/null >/dev/null 2>&1")
    create = f"condor_token_create -identity condor@manager.{DOMAIN}"
    token = wait_for(
        lambda: manager.shell(f"test -s /etc/condor/passwords.d/POOL && {create}", check=False).stdout
    )
    for host in (submit, worker):
        host.shell("umask 077; cat >/etc/condor/tokens.d/pool", input=token)
        host.shell("condor_master </dev/null >/dev/null 2>&1")
    wait_for(
        lambda: (
            len(manager.shell("condor_status -any -af MyType | grep -e Mach -e Sched || true").stdout.split())
            > 1
        )
    )

    before = {name: host.shell(SETTINGS).stdout for name, host in hosts.items()}
    submit.write("/etc/vacuum.d/pilot", "#!/bin/sh\necho 300 Ran as $(id -u) >$JOBOUTPUTS/shutdown_message\n")
    submit.write(
        "/etc/vacuum.d/site.conf",
        "[settings]\nhtcondor_cycle_seconds = 1\n[machinetype example]\nmachine_model = singularity\n"
        f"root_image = {image}\nuser_data = pilot\nbackoff_seconds = 3600\n",
    )
    Path("/etc/vacuum.conf").unlink(missing_ok=True)
    return SimpleNamespace(hosts=hosts, before=before, printed=follow(INSTALL, hosts), **hosts)


def test_a_machine_runs_on_the_worker_under_its_own_account(site):
    assert "The configuration is sound. Machine types: example" in site.printed
    message = f"300 Ran as {run('id', '-u', 'vacuum').stdout.strip()}"
    why = manual.command("install", "vacuum why TYPE", {"TYPE": "example"})
    if condor_version() < (24,):  # As the page says.
        why = f"_CONDOR_SEC_TOKEN_DIRECTORY=/etc/condor/tokens.d {why}"
    assert wait_for(lambda: message in site.submit.shell(why).stdout, 150)
    assert site.worker.shell("cat /run/site-hook-calls").stdout == "vacuum\n"


def test_the_sites_route_slot_user_and_hook_still_serve_its_jobs(site):
    job = "executable = /usr/bin/id\narguments = -un\noutput = /tmp/id\nrequirements = false\n"
    job += "initialdir = /tmp\nshould_transfer_files = yes\nqueue"
    site.submit.shell("runuser -u user condor_submit", input=job)
    assert wait_for(lambda: site.submit.shell("cat /tmp/id", check=False).stdout) == "daemon\n"
    assert site.worker.shell("cat /run/site-hook-calls").stdout == "vacuum\ndaemon\n"


def test_the_shell_completes_machine_types(site):
    assert "_vacuum_completion" in site.submit.shell("cat /etc/bash_completion.d/vacuum").stdout
    words = "COMP_WORDS='vacuum why ex' COMP_CWORD=2 _VACUUM_COMPLETE=bash_complete vacuum"
    assert site.submit.shell(words).stdout == "plain,example\n"


def test_uninstalling_restores_the_pool(site):
    follow([UNINSTALL], site.hosts)
    assert {name: host.shell(SETTINGS).stdout for name, host in site.hosts.items()} == site.before
    for host in (site.submit, site.worker):
        wait_for(lambda host=host: host.shell("pgrep -f 'bin/[v]acuum'", check=False).returncode == 1)
    assert site.submit.shell("pgrep -c condor_job_rout").stdout == "1\n"
