"""A member's shell, in which the middleware's tools use the cluster."""

import os
import pwd
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vacuum.clusters.middleware import Client, middleware_named
from vacuum.clusters.store import Folder, Stage
from vacuum.environments import builder
from vacuum.errors import VacuumError

# After the environment has had its say about PATH.
_WITH_WRAPPERS = 'export VACUUM_CLUSTER_PATH="$PATH" PATH="$0:$PATH"; exec "$@"'


def member_secret(folder: Folder) -> bytes:
    account, members = pwd.getpwuid(os.getuid()).pw_name, folder.cluster().definition.members
    if account not in members:
        raise VacuumError(f"{account} is not a member of {folder.name}; its members are {', '.join(members)}")
    return (folder.members / account).read_bytes()


def run_shell(folder: Folder, words: Sequence[str]) -> int:
    """Run the command, or an interactive shell, and return its exit status."""
    cluster, secret, status = folder.cluster(), member_secret(folder), folder.status()
    if status.stage is not Stage.RUNNING:
        raise VacuumError(f"{folder.name} is {status.stage}; see `vacuum cluster show {folder.name}`")
    middleware = middleware_named(cluster.definition.middleware)
    with tempfile.TemporaryDirectory(prefix="vacuum-cluster-") as name:
        (wrappers := Path(name, "bin")).mkdir()
        client = Client(cluster.type_name("pool"), status.address, cluster.client_ports, secret, Path(name))
        environment = os.environ | middleware.connect(client) | {"VACUUM_CLUSTER": folder.name}
        enter, shell = [], os.environ.get("SHELL", "/bin/sh")
        if middleware.PACKAGES:
            plan = builder.plan(cluster.environment, builder.user_cache(), os.environ.get("PATH", ""))
            enter, shell = builder.provide(plan, [Path.cwd(), Path(name)]), "/bin/sh" if plan.image else shell
        command = [*enter, "/bin/sh", "-c", _WITH_WRAPPERS, str(wrappers), *(words or [shell])]
        return _outlive(subprocess.Popen(command, env=environment))


def _outlive(child: subprocess.Popen[bytes]) -> int:
    """This process must be there afterwards to remove the credentials. The terminal signals the child too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: child.send_signal(received))
    status = child.wait()
    return status if status >= 0 else 128 - status
