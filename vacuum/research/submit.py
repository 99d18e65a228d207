"""Pack a run's directory, submit its job, and follow it."""

import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path

import classad2
import htcondor2
import msgspec
from htcondor2 import JobEventType

from transfer_plugins.urls import is_web_url
from vacuum.classads import string_expression, without_macros
from vacuum.errors import VacuumError
from vacuum.machine.runtimes import can_run
from vacuum.machine.runtimes.vm import with_overhead
from vacuum.pressure.schedd import talking
from vacuum.research import request as files
from vacuum.research.request import Request, Result

_ATTEMPTS = 3
_LOG_FILE, _ERROR_FILE = "job.log", "job.err"
_STATES = {JobEventType.EXECUTE: "running", JobEventType.JOB_EVICTED: "evicted, and waiting for a slot"}

# A guest that was saved on one model of processor may not run on another.
_SAME_PROCESSOR = """(MY.ChirpSaved isnt true || TARGET.CpuFamily =?= MY.MachineAttrCpuFamily0
    && TARGET.CpuModelNumber =?= MY.MachineAttrCpuModelNumber0)"""


def pack(directory: Path, request: Request, script: Path, inputs: Sequence[Path]) -> None:
    """The script and the inputs are copied, so that the run can be repeated when they have changed."""
    names: dict[str, Path] = {}
    for path in (script, *inputs):
        if (
            other := names.setdefault(path.resolve().name if path.name in ("", "..") else path.name, path)
        ) != path:
            raise VacuumError(f"{other} and {path} would have the same name in the guest")

    def for_guest(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        top, _, rest = member.name.partition("/")
        if member.isdir() and (names[top] / rest).samefile(directory):
            return None
        mode = member.mode | 0o755 if member.name == script.name else member.mode
        return member.replace(
            uid=0, gid=0, uname="", gname="", mode=mode, mtime=int(member.mtime), deep=False
        )

    with tarfile.open(directory / files.INPUT_FILE, "w") as archive:
        for name, path in names.items():
            archive.add(path.resolve(), name, filter=for_guest)
    (directory / files.REQUEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(request)))
    if not is_web_url(request.image):
        (directory / files.IMAGE_FILE).symlink_to(request.image)


def submit(directory: Path, request: Request, requirements: str | None) -> str:
    """Returns the job's id."""
    with talking("submit the job"):
        result = htcondor2.Schedd().submit(htcondor2.Submit(_describe(directory, request, requirements)))
    return f"{result.cluster()}.0"


def _describe(directory: Path, request: Request, requirements: str | None) -> dict[str, str]:
    inputs, disk_bytes = [files.REQUEST_FILE, files.INPUT_FILE], request.disk_gb * 10**9
    if not is_web_url(request.image):
        inputs.append(files.IMAGE_FILE)
    disk_bytes += sum((directory / name).stat().st_size for name in inputs)
    terms = [can_run("vm-raw", request.settings), *([_expression(requirements)] if requirements else [])]
    description = {
        "executable": "$$(VacuumBin)/vacuum-research-job",
        "transfer_executable": "false",
        "initialdir": without_macros(str(directory)),
        "MY.JobBatchName": without_macros(string_expression(directory.name)),
        "request_cpus": str(request.processors),
        "request_memory": str(with_overhead(request.memory_mb)),
        "should_transfer_files": "yes",
        "transfer_input_files": ",".join(inputs),
        "transfer_output_files": files.RESULTS,
        "log": _LOG_FILE,
        "error": _ERROR_FILE,
        # One broken node is no reason to fail the run.
        "on_exit_remove": f"ChirpShutdownCode =!= 500 || NumJobCompletions >= {_ATTEMPTS}",
        "job_machine_attrs": "Machine, CpuFamily, CpuModelNumber",
        "rank": "TARGET.Machine =!= MY.MachineAttrMachine0",
        "want_graceful_removal": "false",  # Or a removed guest would be saved first.
    }
    if request.resumable:
        disk_bytes += request.memory_mb * 2**20
        terms.append(" ".join(_SAME_PROCESSOR.split()))
        description |= {
            "when_to_transfer_output": "on_exit_or_evict",
            "job_max_vacate_time": str(2 * files.SAVE_SECONDS),
        }
    return description | {
        "request_disk": str(int(disk_bytes / 1024)),
        "requirements": without_macros(" && ".join(terms)),
    }


def wait(directory: Path, progress: Callable[[str], object]) -> Result:
    for event in htcondor2.JobEventLog(str(directory / _LOG_FILE)).events(None):
        if event.type == JobEventType.JOB_TERMINATED:
            break
        if event.type == JobEventType.JOB_ABORTED:
            raise VacuumError("the job was removed")
        if event.type == JobEventType.JOB_HELD:
            raise VacuumError(f"the job is held: {event.get('HoldReason')}")
        if event.type in _STATES:
            progress(_STATES[event.type])
    try:
        return msgspec.json.decode((directory / files.RESULTS / files.RESULT_FILE).read_bytes(), type=Result)
    except FileNotFoundError:
        raise VacuumError(
            f"the job ended with no result; see {directory / _LOG_FILE} and {_ERROR_FILE}"
        ) from None


def _expression(text: str) -> str:
    try:
        return f"({classad2.ExprTree(text)})"
    except classad2.ClassAdException:
        raise VacuumError(f"{text!r} is not a ClassAd expression") from None
