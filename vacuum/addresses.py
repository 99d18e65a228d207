"""This host's addresses, by its routes: its own name often stands for loopback."""

import contextlib
import ipaddress
import re
import socket
import struct
from pathlib import Path

from vacuum.errors import VacuumError


def main_address() -> str:
    for line in Path("/proc/net/route").read_text().splitlines()[1:]:
        _, destination, gateway, *_ = line.split()
        if int(destination, 16) == 0:
            return address_towards(socket.inet_ntoa(struct.pack("=I", int(gateway, 16))))
    raise VacuumError("this node has no default route")


def own_addresses() -> list[str]:
    """Those of every interface, apart from loopback and link-local ones."""
    found = re.findall(r"([0-9.]+)\n\s+/32 host LOCAL", Path("/proc/net/fib_trie").read_text())
    addresses = set(map(ipaddress.ip_address, found))
    with contextlib.suppress(FileNotFoundError):  # IPv6 is switched off.
        lines = Path("/proc/net/if_inet6").read_text().splitlines()
        addresses |= {ipaddress.IPv6Address(bytes.fromhex(line[:32])) for line in lines}
    return sorted(str(each) for each in addresses if not (each.is_loopback or each.is_link_local))


def address_towards(host: str) -> str:
    """Connecting a datagram socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 1))
        return str(probe.getsockname()[0])
