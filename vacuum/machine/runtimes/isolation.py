"""Private namespaces for a guest, with outbound access through pasta.

All experiments share one account, so file permissions cannot keep their guests apart.
"""

import contextlib
import socket
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct

from vacuum.addresses import own_addresses
from vacuum.errors import VacuumError
from vacuum.machine.runtimes.spawn import spawn
from vacuum.machine.sandbox import Sandbox
from vacuum.programs import SEARCH_PATH, find_program

_RESOLVER = "169.254.1.1"
_NODE = "169.254.1.2"
_PROGRAMS = {"unshare": "util-linux", "setpriv": "util-linux", "nft": "nftables", "pasta": "passt"}

# Standard input is a socket to the parent: "the namespaces exist", then "the network is up".
_FIRST_PROCESS = """nft "$0" && {set_up} && echo >&0 && read -r _ &&
    exec setpriv --inh-caps=-all --ambient-caps=-all --no-new-privs "$@" </dev/null"""

_NAMESPACES = "--user --map-current-user --keep-caps --net --ipc --pid --fork --kill-child --mount-proc"
_NO_HOST_PORTS = "--no-map-gw --udp-ports none --tcp-ns none --udp-ns none"


class Ports(Struct, frozen=True):
    """The TCP ports of the node that a cluster's machine needs. Other guests have none."""

    listen: tuple[int, ...] = ()
    reach: tuple[tuple[int, int], ...] = ()

    def rules(self) -> str:
        """The guest has the node's address as its own, so connections meant for the node are diverted."""
        node = own_addresses()  # To its services, a guest's connection would seem to be the node's own.
        if not (self.listen or self.reach):
            return firewall([_RESOLVER], node)
        own = "".join(f"tcp dport {port} return; " for port in self.listen)
        local = "fib daddr type local ip daddr != 127.0.0.0/8"
        diverted = "".join(f"{local} tcp dport {low}-{high} dnat to {_NODE}; " for low, high in self.reach)
        accepted = [f"ip daddr {_NODE} ct status dnat", "ct direction reply"]
        accepted += [f"{_to(address)} tcp dport {low}-{high}" for address in node for low, high in self.reach]
        return (
            firewall([_RESOLVER], node, accepted)
            + f"; table ip node {{ chain output {{ type nat hook output priority -100; {own}{diverted}}}; }}"
        )

    def options(self) -> list[str]:
        mapped = ["--map-guest-addr", _NODE] if self.listen or self.reach else []
        return ["--tcp-ports", ",".join(map(str, self.listen)) or "none", *mapped]


def spawn_isolated(
    command: list[str],
    sandbox: Sandbox,
    environment: Mapping[str, str],
    ports: Ports | None = None,
    set_up: str = "true",
) -> subprocess.Popen[bytes]:
    """Like `spawn`, in new user, mount, PID, IPC and network namespaces.

    The shell command `set_up` runs there with capabilities, before those are dropped.
    """
    for program, package in _PROGRAMS.items():
        find_program(program, package)
    ports = ports or Ports()
    script = _FIRST_PROCESS.format(set_up=set_up)
    isolated = ["unshare", *_NAMESPACES.split(), "sh", "-c", script, ports.rules(), *command]
    ours, theirs = socket.socketpair()
    with ours:  # If this closes early, the child ends without running the command.
        with theirs:
            child = spawn(isolated, sandbox, environment, theirs)
        if not ours.recv(1):
            raise VacuumError(f"cannot make private namespaces: {sandbox.console.read_text().strip()}")
        _connect(child.pid, ports)
        ours.sendall(b"\n")
    return child


def firewall(name_servers: Iterable[str], closed: Iterable[str] = (), accepted: Iterable[str] = ()) -> str:
    """Rules for nft in a guest's network namespace. Name servers stay open, wherever they are.

    A cloud's metadata service hands out the node's own credentials. A route would not do in place of this
    filter, because a socket that is bound to a device ignores routes.
    """
    rules = [
        "oif lo accept",
        "icmpv6 type { nd-router-solicit, nd-neighbor-solicit, nd-neighbor-advert } accept",
        *(f"{match} accept" for match in accepted),
        *(f"{_to(server)} th dport 53 accept" for server in name_servers),
        *(f"{_to(network)} reject" for network in ("169.254.0.0/16", "fe80::/10", "fd00:ec2::254", *closed)),
    ]
    chain = "; ".join(["type filter hook output priority 0", *rules])
    return f"table inet guest {{ chain output {{ {chain}; }}; }}"


def resolver_config() -> str:
    """The guest's resolv.conf. pasta forwards its queries, since the node's resolver may be on loopback."""
    lines: list[str] = []
    with contextlib.suppress(OSError):
        lines = Path("/etc/resolv.conf").read_text().splitlines()
    kept = [line for line in lines if line.startswith(("search", "domain", "options"))]
    return "\n".join([f"nameserver {_RESOLVER}", *kept, ""])


def _to(address: str) -> str:
    return f"{'ip6' if ':' in address else 'ip'} daddr {address}"


def _connect(pid: int, ports: Ports) -> None:
    """pasta returns once the network is up, and its daemon ends when the namespace does."""
    options = [*_NO_HOST_PORTS.split(), *ports.options(), "--dns-forward", _RESOLVER]
    pasta = subprocess.run(
        ["pasta", "--quiet", "--config-net", *options, str(pid)],
        env={"PATH": SEARCH_PATH},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        start_new_session=True,
        check=False,
    )
    if pasta.returncode:
        raise VacuumError(f"pasta cannot connect the guest: {pasta.stderr.strip()}")
