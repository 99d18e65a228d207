"""The submit description of a machine type's jobs."""

import hashlib
import os
import re
from pathlib import Path

from vacuum import site
from vacuum.classads import string_expression, without_macros
from vacuum.config.schema import VM_MODELS, MachineType, Settings
from vacuum.machine.runtimes import can_run

_DEFAULT_DISK_GB = 1
_SLACK_SECONDS = 30
_BACKSTOP_SECONDS = 900

# An evicted copy would otherwise run again without passing the gate.
FITS_ONCE = (
    "(MY.NumShadowStarts ?: 0) == 0"
    " && TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory && TARGET.Disk >= RequestDisk"
)
# The exit code is the outcome's class, for when the message itself cannot reach the ad.
_SHUTDOWN_CODE = "ChirpShutdownCode ?: (ExitCode >= 1 && ExitCode <= 9 ? ExitCode * 100 : undefined)"
# An outcome waits in the queue until it has been counted, and for a minute so that people see it.
_LEAVE_IN_QUEUE = "JobStatus == 4 && time() - EnteredCurrentStatus < (VacuumCounted is true ? 60 : 86400)"


def describe(
    machinetype: MachineType, settings: Settings, spec_file: Path, uid_domain: str
) -> dict[str, str]:
    """The job cannot run as it is: its route gives the copy its requirements and its input."""
    lifetime = machinetype.max_wallclock_seconds + machinetype.grace_seconds
    description = {
        "executable": "$$(VacuumBin)/vacuum-supervisor",
        "transfer_executable": "false",
        "initialdir": str(spec_file.parent),
        "batch_name": machinetype.name,
        "requirements": "false",
        **_requests(machinetype),
        "should_transfer_files": "yes",
        "transfer_output_files": '""',
        "encrypt_input_files": spec_file.name,
        "run_as_owner": "true",
        "notification": "never",
        "job_max_vacate_time": str(machinetype.grace_seconds + _SLACK_SECONDS),
        "allowed_execute_duration": str(lifetime + _BACKSTOP_SECONDS),
        "leave_in_queue": _LEAVE_IN_QUEUE,
        "MY.PostCmd": '"$$(VacuumBin)/vacuum-exit-hook"',
        # The supervisor reads its notices, and perhaps its image, from this host through Chirp.
        "MY.WantIOProxy": "true",
        "MY.WantRemoteUpdates": "false",
        "MY.LimitDirectoryAccess": _text(_reachable(machinetype, spec_file)),
        # The types with no group share one, which `target_share` divides.
        "MY.AccountingGroup": _text(machinetype.htcondor_accounting_group or site.ACCOUNT),
        "MY.ShutdownCode": _SHUTDOWN_CODE,
        "MY.ShutdownMessage": "ChirpShutdownMessage",
        "MY.VacuumMachineType": _text(machinetype.name),
        "MY.VacuumSpace": _text(settings.vac_space),
        "MY.VacuumInput": _text(str(spec_file)),
        "MY.VacuumRequirements": without_macros(_requirements(machinetype, settings, uid_domain)),
    }
    if machinetype.accounting_fqan:
        description["MY.VacuumFQAN"] = _text(machinetype.accounting_fqan)
    if machinetype.htcondor_concurrency_limits:
        description["concurrency_limits"] = ",".join(machinetype.htcondor_concurrency_limits)
    return stamped(description)


def stamped(description: dict[str, str]) -> dict[str, str]:
    return description | {"MY.VacuumDigest": _text(digest_of(description))}


def digest_of(description: dict[str, str]) -> str:
    """Waiting jobs with another digest are stale."""
    lines = [f"{key}={value}" for key, value in description.items() if key != "MY.VacuumDigest"]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


def disk_kb_per_processor(machinetype: MachineType) -> int:
    return max(1, int((machinetype.disk_gb_per_processor or _DEFAULT_DISK_GB) * 10**9 / 1024))


def _requests(machinetype: MachineType) -> dict[str, str]:
    """A machine is as large as the node's free processors, memory and disk allow, within its type's range."""
    least, most = machinetype.min_processors, machinetype.max_processors
    disk_kb = disk_kb_per_processor(machinetype)
    if least == most:
        requests = (least, machinetype.memory_mb(least), disk_kb * least)
        return dict(zip(("request_cpus", "request_memory", "request_disk"), map(str, requests), strict=True))
    # The startd rounds memory and disk up like this.
    bounds = [str(most), "TARGET.Cpus", f"int(TARGET.Disk / quantize({disk_kb}, 1024))"]
    if not machinetype.htcondor_memory:
        bounds.append(f"int(TARGET.Memory / quantize({machinetype.mb_per_processor}, 128))")
    fitting = f"max({{{least}, min({{{', '.join(bounds)}}})}})"
    return {
        "request_cpus": f"TARGET.Cpus is undefined ? {least} : {fitting}",
        "request_memory": str(machinetype.htcondor_memory or f"RequestCpus * {machinetype.mb_per_processor}"),
        "request_disk": f"RequestCpus * {disk_kb}",
    }


def _reachable(machinetype: MachineType, spec_file: Path) -> str:
    """What a node may read here: nothing of another type's. A comma would end the path."""
    paths = [str(spec_file.parent)]
    if (image := machinetype.root_image or "").startswith("/") and not image.startswith("/cvmfs/"):
        paths.append(re.split(r"[,*]", os.path.realpath(image))[0] + "*")
    return ",".join(paths)


def _requirements(machinetype: MachineType, settings: Settings, uid_domain: str) -> str:
    terms = [
        FITS_ONCE,
        can_run(machinetype.machine_model, settings),
        # In another domain the job would run as `nobody`.
        f"TARGET.UidDomain == {string_expression(uid_domain)}",
        # The schedd reuses claims, and would leave most of a large one idle for a small machine.
        f"(TARGET.DynamicSlot isnt true || TARGET.Cpus <= {machinetype.max_processors})",
    ]
    if machinetype.machine_model in VM_MODELS:  # Its disks are in the quarantine.
        terms.append("TARGET.VacuumDisk >= RequestDisk")
    if machinetype.htcondor_requirements:
        terms.append(f"({machinetype.htcondor_requirements})")
    return " && ".join(terms)


def _text(text: str) -> str:
    return without_macros(string_expression(text))
