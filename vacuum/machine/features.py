"""Machine/Job Features (HSF-TN-2016-02): one small file per fact about the slot."""

from vacuum.files import write_atomically
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine


def write_features(sandbox: Sandbox, machine: Machine, start: int, deadline: int) -> None:
    """Unknown values are left out, as the specification asks."""
    slot, settings, grace = machine.slot, machine.settings, machine.machinetype.grace_seconds
    power = settings.hs06_per_processor and round(settings.hs06_per_processor * slot.processors, 6)
    wall, memory = deadline - start, slot.memory_mb * 2**20
    # As with Vac, "the machine" is the guest and not the node. The last keys of each are from before 2016.
    machinefeatures = {
        "total_cpu": slot.processors,
        "hs06": power,
        "shutdowntime": deadline,
        "grace_secs": grace,
        "phys_cores": slot.processors,
        "log_cores": slot.processors,
        "jobslots": 1,
        "vac_space": settings.vac_space,
        "vac_vmtype": machine.machinetype.name,
        "vac_uuid": machine.uuid,
    } | settings.machinefeatures_options
    jobfeatures = {
        "allocated_cpu": slot.processors,
        "hs06_job": power,
        "shutdowntime_job": deadline,
        "grace_secs_job": grace,
        "jobstart_secs": start,
        "job_id": slot.job_id,
        "wall_limit_secs": wall,
        "cpu_limit_secs": wall * slot.processors,
        "max_rss_bytes": memory,
        "scratch_limit_bytes": machine.scratch_bytes,
        "allocated_CPU": slot.processors,
        "cpufactor_lrms": 1.0,
        "wall_limit_secs_lrms": wall,
        "cpu_limit_secs_lrms": wall * slot.processors,
        "mem_limit_MB": memory // 10**6,
        "mem_limit_bytes": memory,
        "disk_limit_GB": machine.scratch_bytes and machine.scratch_bytes // 10**9,
    }
    for directory, features in (
        (sandbox.machinefeatures, machinefeatures),
        (sandbox.jobfeatures, jobfeatures),
    ):
        for key, value in features.items():
            if value is not None:
                write_atomically(directory / key, str(value).encode(), mode=0o644)


def write_tokens(sandbox: Sandbox, tokens: dict[str, bytes]) -> None:
    """As job features they reach every kind of guest, can be renewed, and stay out of the quarantine."""
    for name, token in tokens.items():
        write_atomically(sandbox.jobfeatures / f"token_{name}", token, mode=0o644)
