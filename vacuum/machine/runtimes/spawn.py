"""Start a guest's first process."""

import socket
import subprocess
from collections.abc import Mapping

from vacuum.machine.sandbox import Sandbox
from vacuum.programs import SEARCH_PATH
from vacuum.transfers.trees import with_trees


def spawn(
    command: list[str], sandbox: Sandbox, environment: Mapping[str, str], stdin: socket.socket | None = None
) -> subprocess.Popen[bytes]:
    """A new process group, whose leader dies with this process. It gets none of the job's environment."""
    scratch = str(sandbox.scratch)
    command, environment = with_trees(command, environment, sandbox)
    with sandbox.console.open("ab") as console:
        return subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *command],
            env={"PATH": SEARCH_PATH, "HOME": scratch, "TMPDIR": scratch, **environment},
            cwd=scratch,
            stdin=stdin.fileno() if stdin else subprocess.DEVNULL,
            stdout=console,
            stderr=console,
            start_new_session=True,
        )
