"""The defaults and cross-checks of a machine type's `glidein_*` keys."""

import re
from typing import Any

from vacuum.config.schema import MachineType
from vacuum.environments.request import DEFAULT_CHANNEL, Request, Unsatisfiable, split_packages
lazy from vacuum.environments.builder import check

FILE_KEYS = ("glidein_token_file", "glidein_check_file", "glidein_config_file")

DISK_GB_PER_PROCESSOR = 4.0
"""A job that asks for no disk is given 1 GiB, which a machine's usual 1 GB would never fit."""

_COLLECTOR = re.compile(r"(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::([0-9]{1,5}))?(\?sock=\w+)?")
_DEFAULT_PORT = 9618
_START_SECONDS = 60


def add_defaults(fields: dict[str, Any]) -> None:
    if "glidein_pool" not in fields:
        return
    fields.setdefault("machine_model", "glidein")
    fields.setdefault("disk_gb_per_processor", DISK_GB_PER_PROCESSOR)
    if not fields.keys() & {"demand_url", "demand_pool"}:
        fields["demand_pool"] = fields["glidein_pool"]
        fields.setdefault("demand_token_file", fields.get("glidein_token_file"))
    # A glide-in that gets no job lives for its idle time, which must not look like work.
    plain = MachineType(name="", **fields)
    fields.setdefault("fizzle_seconds", plain.glidein_idle_seconds + _START_SECONDS)


def contradictions(machinetype: MachineType) -> dict[str, str]:
    if machinetype.machine_model != "glidein":
        keys = [key for key in machinetype.__struct_fields__ if key.startswith(("glidein_", "environment_"))]
        plain = MachineType(name="")
        return {
            key: f"{key} needs machine_model glidein"
            for key in keys
            if getattr(machinetype, key) != getattr(plain, key)
        }
    found = {
        key: f"{machinetype.name} is a glide-in, so it needs {key}"
        for key in ("glidein_pool", "glidein_token_file")
        if not getattr(machinetype, key)
    }
    found |= {
        key: f"a glide-in brings its own payload and takes no {key}; see environment_image"
        for key in ("user_data", "root_image")
        if getattr(machinetype, key)
    }
    if machinetype.glidein_pool and not collector_port(machinetype.glidein_pool):
        found["glidein_pool"] = "glidein_pool must be one collector, as HOST or HOST:PORT"
    if (machinetype.glidein_retire_seconds or 0) >= machinetype.max_wallclock_seconds:
        found["glidein_retire_seconds"] = "glidein_retire_seconds leaves nothing of max_wallclock_seconds"
    try:
        check(request_of(machinetype))
    except Unsatisfiable as error:
        found[f"environment_{error.key}"] = f"environment_{error}"
    return found


def collector_port(pool: str) -> int | None:
    match = _COLLECTOR.fullmatch(pool)
    port = int(match[1] or _DEFAULT_PORT) if match else 0
    return port if 0 < port < 2**16 else None


def request_of(machinetype: MachineType) -> Request:
    return Request(
        machinetype.environment_os,
        machinetype.environment_image,
        split_packages(machinetype.environment_packages),
        machinetype.environment_channel or DEFAULT_CHANNEL,
    )
