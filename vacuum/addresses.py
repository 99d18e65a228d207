"""This host's addresses, by its routes: its own name often stands for loopback."""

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


def address_towards(host: str) -> str:
    """Connecting a datagram socket sends nothing."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 1))
        return str(probe.getsockname()[0])
