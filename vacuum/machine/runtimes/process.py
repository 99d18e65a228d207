"""A guest that is a plain process, with no isolation from the node."""

import contextlib
import os
import resource
import signal
import subprocess
from typing import override

from vacuum.machine.runtimes import Runtime
from vacuum.machine.runtimes.spawn import spawn
from vacuum.machine.usage import ProcessTree, Usage


class ProcessRuntime(Runtime):
    _child: subprocess.Popen[bytes] | None = None
    _tree: ProcessTree | None = None
    _final = Usage()

    @classmethod
    @override
    def probe(cls) -> None:
        """Every node can."""

    @override
    def prepare(self) -> None:
        """There is nothing to set up."""

    @override
    def start(self) -> int:
        self._child = self._spawn(self.environment())
        self._tree = ProcessTree(self._child.pid)
        return os.pidfd_open(self._child.pid)

    @override
    def ask_to_stop(self) -> None:
        self._signal(signal.SIGTERM)

    @override
    def destroy(self) -> int:
        self._signal(signal.SIGKILL)
        if not self._child:
            return 0
        _, status, used = os.wait4(self._child.pid, 0)
        # A child's peak starts at that of the process that forked it.
        is_own_peak = used.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        self._final = Usage(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024 if is_own_peak else 0)
        self._child.returncode, self._tree = os.waitstatus_to_exitcode(status), None
        return self._child.returncode

    @override
    def usage(self) -> Usage:
        return self._tree.usage() if self._tree else self._final

    def _spawn(self, environment: dict[str, str]) -> subprocess.Popen[bytes]:
        return spawn([str(self.sandbox.user_data)], self.sandbox, environment)

    def _signal(self, number: signal.Signals) -> None:
        if self._child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)
