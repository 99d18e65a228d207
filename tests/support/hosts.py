"""Separate hosts on one network, each with HTCondor's directories to itself."""

import subprocess

from tests.support.commands import run, wait_for

DOMAIN = "site.example.org"
_PRIVATE = """
    security=$(cat /etc/condor/config.d/00-security) main=$(cat /etc/condor/condor_config)
    for directory in /etc/condor /etc/vacuum.d /etc/bash_completion.d /var/log /var/spool /var/lib/condor \\
            /var/lib/htcondor-vacuum /var/cache /run; do
        mkdir -p $directory
        mount -t tmpfs -o mode=755 private $directory
    done
    mount -t tmpfs private /tmp
    mkdir /etc/condor/config.d /run/lock
    install -d -m 700 /etc/condor/passwords.d /etc/condor/tokens.d
    install -d -o condor /var/log/condor /var/spool/condor /var/lib/condor/execute \\
        /run/condor /run/lock/condor
    echo "$security" >/etc/condor/config.d/00-security
    echo "$main" >/etc/condor/condor_config
    hostname $0
    touch /run/ready
    exec tini -s sleep infinity
"""


class Host:
    def __init__(self, name, address, bridge):
        self.name, self.address = f"{name}.{DOMAIN}", address
        namespaces = [
            "unshare",
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ]
        self._process = subprocess.Popen([*namespaces, "sh", "-euc", _PRIVATE, self.name], cwd="/")
        (self._pid,) = wait_for(lambda: run("pgrep", "-P", self._process.pid, check=False).stdout).split()
        wait_for(lambda: self.shell("test -e /run/ready", check=False).returncode == 0)
        run(
            "ip",
            "link",
            "add",
            name,
            "master",
            bridge,
            "up",
            "type",
            "veth",
            "peer",
            "eth0",
            "netns",
            self._pid,
        )
        gateway = f"{address.rpartition('.')[0]}.1"
        self.shell(f"""ip link set lo up; ip link set eth0 up; ip address add {address}/24 dev eth0
            ip route add default via {gateway}""")

    def shell(self, script, **options):
        return run("nsenter", "-t", self._pid, "-n", "-m", "-u", "-p", "sh", "-euc", script, **options)

    def write(self, path, text):
        self.shell(f"cat >{path}", input=text)

    def stop(self):
        self._process.kill()
        self._process.wait()
