"""A VM that runs one script, and that can be saved and resumed."""

import re
import shlex
from pathlib import Path
from typing import override

import msgspec

from vacuum.machine.runtimes.vm import VmRuntime
from vacuum.machine.runtimes.vm.layout import next_virtio
from vacuum.machine.runtimes.vm.plan import Disk, Plan, Source
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine
from vacuum.machine.usage import Usage
from vacuum.outcome import Outcome, outcome_of
from vacuum.research.request import FAULT_STATUS, INPUT_FILE, OVERDUE_STATUS, Request

MEMORY_FILE = "memory"
_PORTS = ("status", "stdout", "stderr", "files")


class ResearchRuntime(VmRuntime):
    """All that a resumed guest needs is in the sandbox's entry. `earlier` is what it has used before."""

    def __init__(self, machine: Machine, sandbox: Sandbox, request: Request, earlier: Usage) -> None:
        super().__init__(machine, sandbox)
        self._request, self._earlier = request, earlier

    @override
    def prepare(self) -> None:
        runner = Path(__file__).with_name("runner.sh").read_text()
        runner = runner.replace("@WALL_SECONDS@", str(self._request.wall_seconds))
        self.sandbox.user_data.write_text(runner.replace("@COMMAND@", shlex.join(self._request.command)))
        super().prepare()

    @override
    def usage(self) -> Usage:
        now = super().usage()
        return Usage(now.cpu_seconds + self._earlier.cpu_seconds) | now | self._earlier

    @override
    def verdict(self) -> Outcome | None:
        ending = self._ending()
        if ending.startswith("exit "):
            return Outcome(200, f"The script exited with {self.exit_status()}")
        if ending == "overdue":
            return Outcome(700, f"The script exceeded its wall time of {self._request.wall_seconds} seconds")
        if ending:
            return outcome_of(600, f"Guest fault: {ending.removeprefix('fault ')}")
        return super().verdict() or Outcome(600, "The guest shut down before the script had ended")

    def exit_status(self) -> int:
        ending = self._ending()
        if ending.startswith("exit "):
            return int(ending.split()[1])
        return OVERDUE_STATUS if ending == "overdue" else FAULT_STATUS

    def _ending(self) -> str:
        with (self.sandbox.entry.path / "status").open(errors="replace") as status:
            found = re.search(r"^(exit [0-9]{1,3}|overdue|fault .*)\n", status.read(4096), re.MULTILINE)
        return found[1] if found else ""

    @override
    def _plan(self) -> Plan:
        plan, kept = super()._plan(), self.sandbox.entry.path
        for name in _PORTS:
            (kept / name).touch()
        device = next_virtio([disk.device for disk in plan.disks])
        inputs = Disk(
            device, Source(str(self.sandbox.job_directory / INPUT_FILE)), access="read", serial="input"
        )
        return msgspec.structs.replace(
            plan,
            disks=[*plan.disks, inputs],
            ports={f"vacuum.{name}": str(kept / name) for name in _PORTS},
            sign_of_life=str(kept / "status"),
            saved_state=str(kept / MEMORY_FILE) if self._request.resumable else None,
        )
