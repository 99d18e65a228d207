"""Turn the submit description of a type's jobs into one for a remote target."""

import platform
import socket

from vacuum.config.schema import MachineType
from vacuum.machine.spec import SPEC_FILE
from vacuum.pressure.jobs import FITS_ONCE, disk_kb_per_processor, stamped
from vacuum.targets import credentials
from vacuum.targets.access import START_SCRIPT, Access
from vacuum.targets.registry import Target
from vacuum.targets.staging import OUTPUT_PREFIX

_MARGIN_SECONDS = 600  # For fetching the image, and for cleaning up.
_LOCAL_ONLY = ("MY.PostCmd", "concurrency_limits", "run_as_owner")

# Another pool must take the copy for a plain job, even if it runs a vacuum too.
_NOT_SENT_ON = """AccountingGroup HookKeyword JobFinishedHookDone RouteName RoutedBy RoutedFromJobId
    VacuumMachineType VacuumTarget""".split()
_ARCHITECTURES = {"x86_64": "X86_64"}


def job_seconds(machinetype: MachineType, target: Target) -> int:
    """The time limit that the job asks for, in whole minutes. The machine's lifetime is cut to fit it."""
    wanted = machinetype.max_wallclock_seconds + machinetype.grace_seconds + _MARGIN_SECONDS
    return min(wanted, target.max_job_seconds or wanted) // 60 * 60


def remote_description(
    local: dict[str, str], machinetype: MachineType, target: Target, access: Access
) -> dict[str, str]:
    directory, cpus = access.stage / machinetype.name, machinetype.min_processors
    memory_mb, seconds = machinetype.memory_mb(cpus), job_seconds(machinetype, target)
    disk_kb = disk_kb_per_processor(machinetype) * cpus
    brought = [access.tarball] * (not target.batch)
    arguments = [access.cache, access.bundle_id, access.tarball.name if brought else "none"]
    arguments += ["vacuum.targets.job", f"{socket.gethostname()}:$(Cluster).$(Process)"]
    arguments += map(str, (cpus, memory_mb, disk_kb, seconds, target.scratch or ""))
    description = {key: value for key, value in local.items() if key not in _LOCAL_ONLY} | {
        "executable": str(directory / START_SCRIPT.name),
        "transfer_executable": "true",
        "arguments": f'"{" ".join(arguments).strip()}"',
        "initialdir": str(directory),
        # Job ids start again when a queue is wiped, and an old output must not pass for a new one.
        "output": f"{OUTPUT_PREFIX}$(SUBMIT_TIME).$(Cluster).$(Process)",
        "request_cpus": str(cpus),
        "request_memory": str(memory_mb),
        # The bundle unpacks to less than three times its size.
        "request_disk": str(disk_kb + sum(4 * path.stat().st_size // 1024 for path in brought)),
        "MY.ShutdownCode": "ChirpShutdownCode",
        "MY.VacuumTarget": f'"{target.name}"',
        "MY.VacuumCores": str(cpus),
        "MY.VacuumSeconds": str(seconds),
        "MY.VacuumInput": f'"{",".join([SPEC_FILE, *map(str, brought)])}"',
    }
    description |= _for_batch(target, access, cpus, seconds) if target.batch else _for_pool(target)
    return stamped(description)


def _for_batch(target: Target, access: Access, cpus: int, seconds: int) -> dict[str, str]:
    resource = f"batch {target.batch}"
    if target.login:
        bundle = f"{access.cache}/{access.bundle_id}"
        resource += f" {credentials.alias(target)} --rgahp-nokey --rgahp-glite {bundle}"
    numbers, options = {"BatchRuntime": seconds}, [target.submit_options]
    if target.batch == "slurm":  # The blahp does not pass RequestCpus on.
        options[:0] = ["--no-requeue", "--nodes=1", f"--cpus-per-task={cpus}"]
    elif cpus > 1:
        numbers |= {"NodeNumber": cpus, "SMPGranularity": cpus, "HostNumber": 1}
    texts = {
        "VacuumGridResource": resource,
        "BatchQueue": target.queue,
        "BatchProject": target.project,
        "BatchExtraSubmitArgs": " ".join(filter(None, options)),
    }
    return (
        {"MY.VacuumRequirements": "true"}
        | {f"MY.{name}": str(number) for name, number in numbers.items()}
        | {f"MY.{name}": f'"{text}"' for name, text in texts.items() if text}
    )


def _for_pool(target: Target) -> dict[str, str]:
    architecture = _ARCHITECTURES.get(platform.machine(), platform.machine())
    terms = [
        FITS_ONCE,
        f'TARGET.OpSys == "LINUX" && TARGET.Arch == "{architecture}"',
    ]
    return {
        "MY.VacuumGridResource": f'"condor {target.schedd} {target.pool}"',
        "MY.VacuumRequirements": " && ".join(terms),
    } | {f"MY.Remote_{name}": "undefined" for name in _NOT_SENT_ON}
