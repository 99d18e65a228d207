"""The executable of a job from `vacuum submit`. It runs as the job's user, and shares nothing writable."""

import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from transfer_plugins.urls import is_web_url
from vacuum.classads import string_expression
from vacuum.config.schema import MachineType
from vacuum.errors import VacuumError
from vacuum.images import obtain
from vacuum.machine.blame import blame
from vacuum.machine.report import chirp, report
from vacuum.machine.sandbox import Image, Sandbox
from vacuum.machine.spec import Machine, Slot
from vacuum.machine.supervisor import Supervisor
from vacuum.machine.usage import Usage
from vacuum.outcome import Outcome
from vacuum.research import request as files
from vacuum.research.outputs import unpack_outputs
from vacuum.research.request import Request, Result
from vacuum.research.runtime import MEMORY_FILE, ResearchRuntime
lazy from vacuum.research.ssh import relay

_STOPPED, _NODE_FAULT = 1, 5
_PROGRESS_FILE = "progress.json"
_RESUME_PAUSES = (5, 15, 40, *[300] * 48)


class Progress(msgspec.Struct, frozen=True):
    """What is known of a run so far. It is saved with the guest."""

    uuid: str
    sha256: str | None
    usage: Usage = Usage()
    resumes: int = 0
    version: Literal[1] = 1


class Job:
    """HTCondor keeps `results` over an eviction. A saved guest enters and leaves it in one rename."""

    def __init__(self, directory: Path) -> None:
        self._request = msgspec.json.decode((directory / files.REQUEST_FILE).read_bytes(), type=Request)
        self._sandbox, self._results = Sandbox(directory), directory / files.RESULTS
        self._saved, self._kept = self._results / "saved", self._sandbox.entry.path
        self._progress = Progress(str(uuid.uuid4()), self._request.sha256)
        self._status = files.FAULT_STATUS

    def run(self) -> int:
        self._results.mkdir(exist_ok=True)
        try:
            outcome = self._supervise()
            if outcome.code_class == _NODE_FAULT and (self._kept / MEMORY_FILE).exists():
                print(
                    f"Starting afresh, because the guest cannot resume here: {outcome.text}", file=sys.stderr
                )
                shutil.rmtree(self._kept)
                outcome = self._supervise()
            if outcome.code_class == _STOPPED:
                self._put_away()
                return files.FAULT_STATUS
            self._collect()
        except Exception as error:
            outcome, self._status = blame(error), files.FAULT_STATUS
        self._conclude(outcome)
        return self._status

    def _supervise(self) -> Outcome:
        if is_resuming := self._saved.is_dir():
            earlier = msgspec.json.decode((self._saved / _PROGRESS_FILE).read_bytes(), type=Progress)
            self._progress = msgspec.structs.replace(earlier, resumes=earlier.resumes + 1)
        machine = self._machine()
        self._sandbox.create()
        image = self._image(machine, _RESUME_PAUSES if is_resuming else ())
        facts = {"ChirpImageDigest": f"sha256:{image.sha256}", "ChirpMachineUUID": machine.uuid}
        chirp({name: string_expression(text) for name, text in facts.items()})
        runtime = ResearchRuntime(machine, self._sandbox, self._request, self._progress.usage)
        supervisor = Supervisor(machine, self._sandbox, runtime)  # From here on, SIGTERM loses nothing.
        if is_resuming:
            shutil.rmtree(self._kept)
            self._saved.rename(self._kept)
            self._sandbox.create()
        runtime.prepare()
        outcome = supervisor.run()
        self._status = runtime.exit_status()
        self._progress = msgspec.structs.replace(self._progress, sha256=image.sha256, usage=supervisor.usage)
        return outcome

    def _image(self, machine: Machine, pauses: Iterable[int]) -> Image:
        """A saved guest may hold days of work, which an outage of the image's server must not end."""
        for seconds in pauses:
            try:
                return obtain(machine, self._sandbox)
            except VacuumError as error:
                print(f"Trying again in {seconds} s: {error}", file=sys.stderr)
                time.sleep(seconds)
        return obtain(machine, self._sandbox)

    def _machine(self) -> Machine:
        request, boot_seconds = self._request, MachineType(name="").boot_seconds
        own_image = str(self._sandbox.job_directory / files.IMAGE_FILE)
        machinetype = MachineType(
            name="research",
            machine_model="vm-raw",
            root_image=request.image if is_web_url(request.image) else own_image,
            root_image_sha256=self._progress.sha256,
            disk_gb_per_processor=request.disk_gb / request.processors,
            # The guest times its own script, so that the output still returns. This is for one that hangs.
            max_wallclock_seconds=request.wall_seconds + 2 * boot_seconds,
            grace_seconds=files.SAVE_SECONDS if request.resumable else 0,
        )
        slot = Slot(self._progress.uuid, request.processors, request.memory_mb)
        return Machine(machinetype, request.settings, slot, self._progress.uuid, request.ssh_key)

    def _put_away(self) -> None:
        if (self._kept / MEMORY_FILE).exists():
            (self._kept / _PROGRESS_FILE).write_bytes(msgspec.json.encode(self._progress))
            self._kept.rename(self._saved)
            chirp({"ChirpSaved": "true"})

    def _collect(self) -> None:
        for stale in self._results.iterdir():  # From a run that was evicted just as it ended.
            shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
        for name in ("stdout", "stderr", "console.log"):
            (self._kept / name).rename(self._results / name)
        shutil.rmtree(self._sandbox.disks)  # Makes room for the files.
        if (archive := self._kept / "files").stat().st_size:
            unpack_outputs(archive, self._sandbox.job_directory / files.INPUT_FILE, self._results)

    def _conclude(self, outcome: Outcome) -> None:
        report(self._sandbox, outcome)
        progress = self._progress
        result = Result(
            exit_status=self._status,
            message=outcome.text.removeprefix("Experiment fault: "),
            image_sha256=progress.sha256,
            cpu_seconds=round(progress.usage.cpu_seconds, 2),
            memory_mb=round(progress.usage.memory_mb),
            resumes=progress.resumes,
        )
        (self._results / files.RESULT_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(result)))


def main() -> None:
    if sys.argv[1:] == ["connect"]:
        relay(Sandbox(Path(os.environ["_CONDOR_SCRATCH_DIR"])))
    sys.exit(Job(Path.cwd()).run())
