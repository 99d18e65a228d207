"""`machine_model = glidein`: provide the environment, then run the payload where it sees nothing else.

The environment's cache is shared by all experiments, so it is filled here and is read-only to the guest.
"""

import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import override

import msgspec

from transfer_plugins.settings import Settings
from vacuum import site
from vacuum.environments import builder
from vacuum.environments.request import Request, Unsatisfiable
from vacuum.errors import VacuumError
from vacuum.files import write_atomically
from vacuum.glidein.confine import confined
from vacuum.glidein.order import ENVIRONMENT_FAULT, Launch, Order
from vacuum.machine.runtimes.isolation import Ports, spawn_isolated
from vacuum.machine.runtimes.mounts import require_cvmfs
from vacuum.machine.runtimes.process import ProcessRuntime
from vacuum.machine.runtimes.spawn import spawn
from vacuum.machine.runtimes.trial import trial_sandbox
from vacuum.programs import SEARCH_PATH

# A bundle for a remote site has its own HTCondor beside its Python.
_PATH = f"{SEARCH_PATH}:{sys.prefix}/sbin:{sys.prefix}/bin"
_PORT_ATTEMPTS = 100


class GlideinRuntime(ProcessRuntime):
    @classmethod
    @override
    def probe(cls) -> None:
        with trial_sandbox() as sandbox:
            if spawn_isolated([*confined(sandbox, []), "true"], sandbox, {}).wait():
                raise VacuumError(f"cannot confine a guest: {sandbox.console.read_text()}")

    @override
    def prepare(self) -> None:
        require_cvmfs(self.machine.machinetype)

    @override
    def _spawn(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        sandbox, order = self.sandbox, msgspec.json.decode(self.sandbox.user_data.read_bytes(), type=Order)
        try:
            enter, software = self._provide(order)
        except (VacuumError, OSError) as error:
            code = 600 if isinstance(error, Unsatisfiable) else 500
            (sandbox.joboutputs / "shutdown_message").write_text(f"{code} {ENVIRONMENT_FAULT} {error}")
            return spawn(["false"], sandbox, {})
        if order.listen_among:
            order = msgspec.structs.replace(order, listen=_free_ports(*order.listen_among))
        launch = sandbox.scratch / "launch.json"
        write_atomically(launch, msgspec.json.encode(Launch(order, self.machine.hostname, enter)))
        command = [sys.executable, "-Pm", "vacuum.glidein.payload", str(launch)]
        environment |= {"PATH": _PATH, "LANG": "C.UTF-8"}
        environment["PARROT_PROXIES"] = Settings("parrot", os.environ).text("PROXIES")  # The site's.
        if not order.isolated:
            return spawn(command, sandbox, environment)
        command[:0] = confined(sandbox, software, order.members)
        return spawn_isolated(command, sandbox, environment, Ports(order.listen, order.reach))

    def _provide(self, order: Order) -> tuple[list[str], list[Path]]:
        """The words that enter the environment, and the directories that hold it."""
        if order.environment.request == Request():
            return [], []
        cache = site.ENVIRONMENT_DIR if os.access(site.ENVIRONMENT_DIR, os.W_OK) else builder.user_cache()
        plan = builder.plan(order.environment, cache, _PATH)
        shared = [self.sandbox.scratch, *filter(Path.is_dir, [Path("/cvmfs")])]
        return builder.provide(plan, shared), [Path(path) for path in (plan.root, plan.prefix) if path]


def _free_ports(count: int, first: int, last: int) -> tuple[int, ...]:
    """Chosen at random, so that machines that start together seldom want the same."""
    for _ in range(_PORT_ATTEMPTS):
        start = first + int.from_bytes(os.urandom(4)) % ((last + 1 - first) // count) * count
        try:
            for port in range(start, start + count):
                socket.create_server(("", port)).close()
        except OSError:
            continue
        return tuple(range(start, start + count))
    raise VacuumError(f"too few of the ports {first} to {last} are free")
