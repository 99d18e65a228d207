"""What one entry of a Vacuum Pipe may say. The experiment wrote it, so it is held to the site's limits."""

import re
from pathlib import Path
from typing import Any

from transfer_plugins.urls import is_web_url
from vacuum.config.ini import Entry
from vacuum.config.problems import Place
from vacuum.config.resolve import MACHINETYPE_KEYS
from vacuum.config.schema import VM_MODELS, MachineType, Settings
from vacuum.config.spellings import RENAMED
from vacuum.config.values import read_values

ISOLATED_MODELS = (*VM_MODELS, "docker", "singularity")

_ACCEPTED = re.compile(
    "|".join(
        """accounting_fqan backoff_seconds boot_seconds container_command cvmfs_repositories
        disk_gb_per_processor fizzle_seconds heartbeat_file heartbeat_seconds image_signing_dn legacy_proxy
        machine_model (min|max)_processors (min|max)_wallclock_seconds root_device root_image
        root_image_sha256 scratch_device target_share tmp_binds user_data user_data_proxy
        user_data_(option|file)_.*""".split()
    )
)
_DEFAULTS = MachineType(name="")


class RefusedError(Exception):
    """The entry cannot be used at all."""


def canonical(key: str) -> str:
    """A site's option and a pipe's file of one name fill the same marker."""
    return RENAMED.get(key, key).replace("user_data_file_", "user_data_option_", 1)


def accepted(raw: dict[str, Any], files: Path, place: Place) -> tuple[dict[str, str], list[str]]:
    """The entry's sound keys, and a remark on each other one. `files` is the pipe's own directory."""
    keys, remarks = {}, []
    for spelling, value in raw.items():
        key = RENAMED.get(spelling.strip().lower(), spelling.strip().lower())
        if key in ("suffix", "cache_seconds") or value is None:
            continue
        try:
            if not _ACCEPTED.fullmatch(key):
                raise ValueError(f"a pipe cannot set {key[:60]!r}")
            text = _text(key, value)
            if key == "machine_model" and text.lower() not in ISOLATED_MODELS:
                raise RefusedError(f"a pipe cannot choose machine_model {text[:40]!r}")
            if text and (key in ("user_data", "root_image") or key.startswith("user_data_file_")):
                text = _confined(key, text, files)
            if problems := read_values([Entry(key, text, place)], MACHINETYPE_KEYS, {}).problems:
                raise ValueError(problems[0].message)
            if text or key.startswith("user_data_option_"):
                keys[key] = text
        except ValueError as error:
            # Running an image unchecked is worse than not running it.
            if key in ("root_image_sha256", "image_signing_dn"):
                raise RefusedError(str(error)) from error
            remarks.append(f"{error}; it is ignored")
    return keys, remarks


def hold_to_ceilings(keys: dict[str, str], of_site: set[str], settings: Settings) -> list[str]:
    """Change `keys`, and say what was changed. What the site sets itself is not limited."""
    remarks = []
    ceilings = {
        "processors": settings.pipe_max_processors,
        "wallclock_seconds": settings.pipe_max_wallclock_seconds,
    }
    for unit, ceiling in ceilings.items():
        if f"min_{unit}" not in of_site and float(keys.get(f"min_{unit}", 0)) > ceiling:
            raise RefusedError(f"min_{unit} is above the site's pipe_max_{unit}, {ceiling}")
    bounds = {f"max_{unit}": (0.0, float(ceiling)) for unit, ceiling in ceilings.items()} | {
        "disk_gb_per_processor": (
            0,
            settings.disk_gb_per_processor or settings.pipe_max_disk_gb_per_processor,
        ),
        "backoff_seconds": (settings.pipe_min_backoff_seconds, float("inf")),
    }
    is_vm = keys.get("machine_model", _DEFAULTS.machine_model).lower() in VM_MODELS
    unset = {
        "disk_gb_per_processor": settings.disk_gb_per_processor or is_vm * _DEFAULTS.vm_disk_gb_per_processor
    }
    for key, (least, most) in bounds.items():
        asked = float(keys.get(key, unset.get(key, getattr(_DEFAULTS, key))))
        if key not in of_site and not least <= asked <= most:
            allowed = f"{max(least, min(asked, most)):.12g}"
            if key in keys:
                remarks.append(f"{key} is held to the site's limit, {allowed}")
            keys[key] = allowed
    return remarks


def _text(key: str, value: Any) -> str:
    match value:
        case bool():
            return str(value).lower()
        case str():
            return value if key.startswith("user_data_option_") else value.strip()
        case int() | float():
            return str(value)
        case list() if all(isinstance(word, str) for word in value):
            return " ".join(value)
    raise ValueError(f"{key[:60]!r} must be text, a number, true or false")


def _confined(key: str, value: str, files: Path) -> str:
    if "/" not in value and value not in (".", ".."):
        return str(files / value)
    if key == "user_data":
        is_allowed, others = is_web_url(value), " or a URL"
    elif key == "root_image":
        is_in_cvmfs = value.startswith("/cvmfs/") and ".." not in value.split("/")
        is_allowed = is_web_url(value) or value.startswith("docker://") or is_in_cvmfs
        others = ", a URL or a path in /cvmfs"
    else:
        is_allowed, others = False, ""
    if not is_allowed:
        raise ValueError(f"{key[:60]!r} must be a plain file name{others}, not {value[:60]!r}")
    return value
