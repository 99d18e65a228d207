"""A guest that is a plain process, with no isolation from the node."""

import contextlib
import os
import signal
import subprocess
from typing import override

from vacuum.machine.runtimes import Runtime
from vacuum.machine.runtimes.spawn import spawn


class ProcessRuntime(Runtime):
    _child: subprocess.Popen[bytes] | None = None

    @classmethod
    @override
    def probe(cls) -> None:
        """Every node can."""

    @override
    def prepare(self) -> None:
        """There is nothing to set up."""

    @override
    def start(self) -> int:
        self._child = self._spawn({name.upper(): location for name, location in self.locations.items()})
        return os.pidfd_open(self._child.pid)

    @override
    def ask_to_stop(self) -> None:
        self._signal(signal.SIGTERM)

    @override
    def destroy(self) -> int:
        self._signal(signal.SIGKILL)
        return self._child.wait() if self._child else 0

    def _spawn(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        return spawn([str(self.sandbox.user_data)], self.sandbox, environment)

    def _signal(self, number: signal.Signals) -> None:
        if self._child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)
