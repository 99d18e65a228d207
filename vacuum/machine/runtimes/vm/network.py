"""The guest's network. passt emulates it, inside the namespace that pasta connects to the outside.

Vac's addresses are on that namespace's loopback device, so nothing else on the node can reach them.
"""

from pathlib import Path

from vacuum.machine.guest.identity import FEATURES_ADDRESS, METADATA_ADDRESS
from vacuum.machine.runtimes.vm.plan import Plan
from vacuum.programs import run_program

SOCKET = "/run/network"
MAC_ADDRESS = "56:4d:a9:fe:a9:01"
SSH_ADDRESS = ("127.0.0.1", 22)
"""In the namespace, this leads to the guest."""

# The private /run also hides the node's own sockets, such as Docker's, from QEMU.
SET_UP = f"""mount -t tmpfs -o size=64m run /run && echo 0 >/proc/sys/net/ipv4/ip_unprivileged_port_start &&
    ip address add {FEATURES_ADDRESS}/32 dev lo && ip address add {METADATA_ADDRESS}/32 dev lo"""

_OPTIONS = f"""--quiet --socket {SOCKET} --address 169.254.169.1 --netmask 16 --gateway {FEATURES_ADDRESS}
    --no-map-gw --dns {FEATURES_ADDRESS} --dns-forward {FEATURES_ADDRESS}
    --tcp-ports {SSH_ADDRESS[0]}/{SSH_ADDRESS[1]}""".split()


def start_network(plan: Plan) -> None:
    """passt returns once it listens, and ends with the namespace."""
    settings = {key: " ".join(values) for key, *values in map(str.split, plan.resolver.splitlines())}
    search = settings.get("search") or settings.get("domain") or "none"
    names = ("--dns-host", settings["nameserver"], "--search", search, "--hostname", plan.identity.hostname)
    run_program("passt", "passt", *_OPTIONS, *names)


def is_used() -> bool:
    """Whether the guest has opened a connection or sent a datagram. DHCP does not count."""
    rows = [line.split() for line in Path("/proc/net/snmp").read_text().splitlines()]
    counters = {
        (names[0], name): value
        for names, values in zip(rows[::2], rows[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    return (counters["Tcp:", "ActiveOpens"], counters["Udp:", "OutDatagrams"]) != ("0", "0")
