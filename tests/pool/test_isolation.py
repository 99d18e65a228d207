"""What a container can and cannot see, with another experiment's machine beside it."""

import socket
from pathlib import Path

import pytest

from tests.support.commands import processes, run, wait_for
from tests.support.pool import outcome
from vacuum.testbed.pool import EXPERIMENT_ADDRESS

pytestmark = pytest.mark.pool

# This test's own stand-in for anything on the node's link, such as a cloud's metadata service.
LINK_LOCAL = "169.254.7.7"
SECOND_ADDRESS = "203.0.113.77"


def test_a_guest_sees_only_the_outside_world(start_pool, image):
    pool = start_pool()
    contained = {"machine_model": "singularity", "root_image": image}
    neighbour = pool.machinetype("neighbour", "touch /tmp/neighbours-file; sleep 622", **contained)
    pool.configure(neighbour)
    wait_for(lambda: processes("^sleep 622"))
    assert list(Path("/var/lib/condor/execute").rglob("neighbours-file"))

    for address in (LINK_LOCAL, SECOND_ADDRESS):
        run("ip", "address", "replace", f"{address}/32", "dev", "lab0")
    for address in ("fe80::77/64", "2001:db8::1/64"):
        run("ip", "address", "replace", address, "dev", "eth0", "nodad")
    run("ip", "-6", "route", "replace", "default", "via", "2001:db8::fe")
    with socket.create_server(("::", 0), family=socket.AF_INET6, dualstack_ipv6=True) as service:
        port = service.getsockname()[1]
        socket.create_connection((LINK_LOCAL, port)).close()
        script = f"""
            reaches() {{ nc -w 2 $1 {port} -e true && echo yes || echo no; }}
            say 300 outside=$(reaches {EXPERIMENT_ADDRESS}) loopback=$(reaches 127.0.0.1) \\
                node=$(reaches 192.0.2.1) gateway=$(reaches 192.0.2.254) link=$(reaches {LINK_LOCAL}) \\
                second=$(reaches {SECOND_ADDRESS}) link6=$(reaches fe80::77%eth0) \\
                processes=$(ps | grep -c -e 'sleep 62[2]' -e 'condo[r]_') \\
                files=$(find / -path /proc -prune -o -path /sys -prune -o \\
                    \\( -name neighbours-file -o -name .job.ad \\) -print | wc -l) \\
                environment=$(env | grep -c CONDOR) \\
                capabilities=$(awk '/^CapEff/ {{ print $2 + 0 }}' /proc/self/status)
        """
        pool.configure(neighbour, pool.machinetype("curious", script, **contained))
        assert outcome(pool.first_ended("curious")) == (
            "300 outside=yes loopback=no node=no gateway=no link=no second=no link6=no "
            "processes=0 files=0 environment=0 capabilities=0"
        )
    run("ip", "-6", "address", "flush", "dev", "eth0", "scope", "global")
    run("ip", "-6", "route", "flush", "default")
