"""A machine's files."""

import os
import stat
from pathlib import Path

import msgspec

from vacuum.files import write_atomically
from vacuum.machine.spec import SPEC_FILE, Machine
from vacuum.outcome import Outcome, parse_message


class Sandbox:
    """Everything lives in one private directory, inside the job's own."""

    def __init__(self, job_directory: Path) -> None:
        self.job_directory = job_directory
        self.spec = job_directory / SPEC_FILE
        self.root = job_directory / "machine"
        self.user_data = self.root / "user_data"
        self.machinefeatures = self.root / "machinefeatures"
        self.jobfeatures = self.root / "jobfeatures"
        self.joboutputs = self.root / "joboutputs"
        self.scratch = self.root / "scratch"
        self.console = self.root / "console.log"
        self._machine = self.root / "machine.json"
        self._outcome = job_directory / "outcome.json"

    def create(self) -> None:
        self.root.mkdir(mode=0o700, exist_ok=True)
        for directory in (self.machinefeatures, self.jobfeatures, self.joboutputs, self.scratch):
            directory.mkdir(exist_ok=True)

    def save_machine(self, machine: Machine) -> None:
        write_atomically(self._machine, msgspec.json.encode(machine))

    def machine(self) -> Machine | None:
        return _load(self._machine, Machine)

    def save_outcome(self, outcome: Outcome) -> None:
        write_atomically(self._outcome, msgspec.json.encode(outcome))

    def outcome(self) -> Outcome | None:
        return _load(self._outcome, Outcome)

    def guest_message(self) -> Outcome | None:
        """The guest owns this file: it may be huge, a pipe, or a link to a file of the host's."""
        try:
            descriptor = os.open(
                self.joboutputs / "shutdown_message", os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
            )
        except FileNotFoundError:
            return None
        except OSError:
            return _NOT_A_FILE
        try:
            is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
            return parse_message(os.read(descriptor, 4096)) if is_file else _NOT_A_FILE
        finally:
            os.close(descriptor)

    def output_time(self, name: str) -> float | None:
        try:
            return (self.joboutputs / name).lstat().st_mtime
        except OSError:
            return None


_NOT_A_FILE = Outcome(600, "Malformed shutdown message: not a readable file")


def _load[T](path: Path, record: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=record)
    except FileNotFoundError:
        return None
