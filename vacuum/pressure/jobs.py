"""The submit description of a machine type's jobs."""

import hashlib
from pathlib import Path

from vacuum.classads import string_expression
from vacuum.config.schema import MachineType, Settings
from vacuum.machine.runtimes import can_run

_DEFAULT_DISK_GB = 1
_SLACK_SECONDS = 30
_BACKSTOP_SECONDS = 900

# The exit code is the outcome's class, for when the message itself cannot reach the ad.
_SHUTDOWN_CODE = "ChirpShutdownCode ?: (ExitCode >= 1 && ExitCode <= 9 ? ExitCode * 100 : undefined)"
# An outcome waits in the queue until it has been counted, and for a minute so that people see it.
_LEAVE_IN_QUEUE = "JobStatus == 4 && time() - EnteredCurrentStatus < (VacuumCounted is true ? 60 : 86400)"


def describe(
    machinetype: MachineType, settings: Settings, spec_file: Path, uid_domain: str
) -> dict[str, str]:
    """The job cannot run as it is: its route gives the copy its requirements and its input."""
    cpus = machinetype.min_processors
    disk_gb = machinetype.disk_gb_per_processor or _DEFAULT_DISK_GB
    lifetime = machinetype.max_wallclock_seconds + machinetype.grace_seconds
    description = {
        "executable": "$$(VacuumBin)/vacuum-supervisor",
        "transfer_executable": "false",
        "initialdir": str(spec_file.parent),
        "batch_name": machinetype.name,
        "requirements": "false",
        "request_cpus": str(cpus),
        "request_memory": str(machinetype.memory_mb(cpus)),
        "request_disk": str(int(disk_gb * cpus * 10**9 / 1024)),
        "should_transfer_files": "yes",
        "transfer_output_files": '""',
        "encrypt_input_files": spec_file.name,
        "run_as_owner": "true",
        "notification": "never",
        "job_max_vacate_time": str(machinetype.grace_seconds + _SLACK_SECONDS),
        "allowed_execute_duration": str(lifetime + _BACKSTOP_SECONDS),
        "leave_in_queue": _LEAVE_IN_QUEUE,
        "MY.PostCmd": '"$$(VacuumBin)/vacuum-exit-hook"',
        # With no group, each type is a submitter of its own, and so gets a fair share of its own.
        "MY.AccountingGroup": _text(machinetype.htcondor_accounting_group or f"vacuum-{machinetype.name}"),
        "MY.ShutdownCode": _SHUTDOWN_CODE,
        "MY.ShutdownMessage": "ChirpShutdownMessage",
        "MY.VacuumMachineType": _text(machinetype.name),
        "MY.VacuumSpace": _text(settings.vac_space),
        "MY.VacuumInput": _text(str(spec_file)),
        "MY.VacuumRequirements": _requirements(machinetype, settings, uid_domain).replace("$", "$(DOLLAR)"),
    }
    if machinetype.accounting_fqan:
        description["MY.VacuumFQAN"] = _text(machinetype.accounting_fqan)
    if machinetype.htcondor_concurrency_limits:
        description["concurrency_limits"] = ",".join(machinetype.htcondor_concurrency_limits)
    description["MY.VacuumDigest"] = _text(digest_of(description))
    return description


def digest_of(description: dict[str, str]) -> str:
    """Waiting jobs with another digest are stale."""
    lines = [f"{key}={value}" for key, value in description.items() if key != "MY.VacuumDigest"]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


def _requirements(machinetype: MachineType, settings: Settings, uid_domain: str) -> str:
    terms = [
        # An evicted copy would otherwise run again without passing the gate.
        "(MY.NumShadowStarts ?: 0) == 0",
        can_run(machinetype.machine_model, settings),
        # In another domain the job would run as `nobody`.
        f"TARGET.UidDomain == {string_expression(uid_domain)}",
        "TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory && TARGET.Disk >= RequestDisk",
    ]
    if machinetype.htcondor_requirements:
        terms.append(f"({machinetype.htcondor_requirements})")
    return " && ".join(terms)


def _text(text: str) -> str:
    return string_expression(text).replace("$", "$(DOLLAR)")
