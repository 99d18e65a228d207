"""SSH into a VM, which accepts no connection from outside, through `condor_ssh_to_job`."""

import os
import select
import shlex
import socket
import sys
from typing import NoReturn

from vacuum.machine.runtimes.vm import PID_FILE
from vacuum.machine.runtimes.vm.network import SSH_ADDRESS
from vacuum.machine.sandbox import Sandbox


def ssh_command(job_id: str, node_scripts: str) -> list[str]:
    """HTCondor has authenticated the way to the VM, whose host key is new at each boot."""
    remote = shlex.join([f"{node_scripts}/vacuum-research-job", "connect"])
    proxy = shlex.join(["condor_ssh_to_job", job_id, remote]).replace("%", "%%")
    options = (
        f"ProxyCommand={proxy}",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        "LogLevel=ERROR",
    )
    return ["ssh", *(f"-o{option}" for option in options), f"root@vm-{job_id}"]


def relay(sandbox: Sandbox) -> NoReturn:
    """On the node: join standard input and output to the guest's SSH port."""
    try:
        os.setns(
            os.pidfd_open(int((sandbox.root / PID_FILE).read_text())), os.CLONE_NEWUSER | os.CLONE_NEWNET
        )
        guest = socket.create_connection(SSH_ADDRESS)
        while True:
            for source in select.select([0, guest.fileno()], [], [])[0]:
                if not (data := os.read(source, 2**16)):
                    sys.exit(0)
                if source == 0:
                    guest.sendall(data)
                else:
                    sys.stdout.buffer.write(data)
                    sys.stdout.buffer.flush()
    except OSError as error:
        sys.exit(f"Error: no SSH server answers in the job's VM: {error.strerror}")
