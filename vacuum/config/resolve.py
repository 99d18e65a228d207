"""From a section's values to a finished record: defaults that depend on other keys, and cross-checks."""

import re
import socket
from pathlib import Path
from typing import Any

import classad2

from transfer_plugins.urls import is_web_url
from vacuum.config.problems import Place, Problem
from vacuum.config.schema import FAMILIES, Count, MachineType, Positive, Settings, Weight
from vacuum.config.spellings import PER_MACHINE
from vacuum.config.values import Values, keys_of
from vacuum.glidein import settings as glidein
from vacuum.transfers import is_plugin_url

MACHINETYPE_KEYS = keys_of(MachineType)
SETTINGS_KEYS = (
    keys_of(Settings)
    | {prefix: MACHINETYPE_KEYS[prefix] for prefix in ("user_data_option_", "user_data_file_")}
    | {"cpu_per_machine": Count, "mb_per_machine": Count, "hs06_per_machine": Positive, "scratch_gb": Weight}
)
_DOCKER_IMAGE = re.compile(
    r"docker://([\w.-]+(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@sha256:[0-9a-f]{64})?", re.ASCII
)
_INHERITED = ("mb_per_processor", "disk_gb_per_processor", "root_public_key")


def resolve_settings(values: Values) -> Settings:
    fields = values.fields
    for per_machine, per_processor in PER_MACHINE.items():
        if total := fields.get(per_machine):
            share = total / fields.get("cpu_per_machine", 1)
            fields.setdefault(
                per_processor, max(1, int(share)) if per_processor == "mb_per_processor" else share
            )
    own = {key: value for key, value in fields.items() if key in Settings.__struct_fields__}
    own.setdefault("vac_space", socket.gethostname())
    return Settings(**own)


def resolve_machinetype(
    name: str, place: Place, own: Values, shared: Values, *, is_vmtype: bool, pipe: str | None = None
) -> MachineType:
    """Problems are added to `own`."""
    fields: dict[str, Any] = {
        key: shared.fields[key] for key in _INHERITED if key in shared.fields
    } | own.fields
    # Whoever writes a pipe writes templates too, so the site-wide files are not for its types.
    _merge_substitutions(fields, own, Values(shared.fields | {"user_data_files": {}}) if pipe else shared)
    _resolve_files(pipe or name, fields, shared.places | own.places)
    _resolve_proxy(pipe or name, fields)

    glidein.add_defaults(fields)
    if cpus := fields.get("htcondor_cpus"):
        fields["min_processors"] = fields["max_processors"] = cpus
    elif is_vmtype and "max_processors" not in fields:
        fields.setdefault("min_processors", shared.fields.get("cpu_per_machine", 1))
    plain = MachineType(name=name, **fields)
    fields.setdefault("max_processors", plain.min_processors)
    fields.setdefault("min_wallclock_seconds", plain.max_wallclock_seconds)
    fields.setdefault("htcondor_failure_rate_threshold", 1 / max(1, plain.backoff_seconds))

    machinetype = MachineType(name=name, **fields)
    own.problems += [
        Problem(own.places.get(key, place), message)
        for key, message in _contradictions(machinetype).items()
        # A key that is there but invalid has been reported already.
        if not any(problem.place == own.places.get(key) for problem in own.problems)
    ]
    return machinetype


def base_directory(name: str, machinetype_path: str | None) -> Path:
    """Where Vac keeps a type's or a pipe's certificate and key, and their other files under `files`."""
    return Path(machinetype_path or f"/var/lib/vac/machinetypes/{name}")


def _resolve_proxy(name: str, fields: dict[str, Any]) -> None:
    """In 2015, naming the certificate and key was what asked for a proxy."""
    files = {"user_data_proxy_cert": "x509cert.pem", "user_data_proxy_key": "x509key.pem"}
    if fields.setdefault("user_data_proxy", bool(files.keys() & fields)):
        for key, file in files.items():
            fields.setdefault(key, str(base_directory(name, fields.get("machinetype_path")) / file))


def _merge_substitutions(fields: dict[str, Any], own: Values, shared: Values) -> None:
    """A type's own option or file displaces a site-wide one of that name, whichever kind that is."""
    kinds = ("user_data_options", "user_data_files")
    own_names = {name for kind in kinds for name in own.fields.get(kind, {})}
    for kind in kinds:
        inherited = {
            name: value for name, value in shared.fields.get(kind, {}).items() if name not in own_names
        }
        fields[kind] = inherited | own.fields.get(kind, {})


def _resolve_files(name: str, fields: dict[str, Any], places: dict[str, Place]) -> None:
    def locate(key: str, value: str) -> str:
        if base := fields.get("machinetype_path"):
            return str(Path(base, "files", value))
        directories = (
            places[key].file.parent,
            base_directory(name, None) / "files",
            f"/var/lib/vac/vmtypes/{name}",
        )
        candidates = [Path(directory, value).absolute() for directory in directories]
        return str(next((path for path in candidates if path.exists()), candidates[0]))

    proxy_keys = ("user_data_proxy_cert", "user_data_proxy_key")
    for key in (
        "user_data",
        "root_image",
        "root_public_key",
        "demand_token_file",
        *proxy_keys,
        *glidein.FILE_KEYS,
    ):
        if key in fields and "://" not in fields[key]:
            fields[key] = locate(key, fields[key])
    for prefix in ("user_data_file_", "token_file_"):
        files = fields.get(FAMILIES[prefix], {})
        fields[FAMILIES[prefix]] = {member: locate(prefix + member, files[member]) for member in files}


def _is_source(text: str) -> bool:
    return text.startswith("/") or is_web_url(text) or is_plugin_url(text)


def _contradictions(machinetype: MachineType) -> dict[str, str]:
    found = glidein.contradictions(machinetype)
    model, image, template = machinetype.machine_model, machinetype.root_image, machinetype.user_data
    if model not in ("process", "glidein") and not image:
        found["root_image"] = f"{machinetype.name} needs a root_image for machine_model {model}"
    elif image and (model == "docker") != image.startswith("docker://"):
        found["root_image"] = "root_image starts with docker:// when machine_model is docker, and only then"
    elif image and model == "docker" and not _DOCKER_IMAGE.fullmatch(image):
        found["root_image"] = "root_image must be like docker://[REGISTRY/]NAME[:TAG], in lower case"
    elif image and model != "docker" and not _is_source(image):
        found["root_image"] = "root_image must be a file, or an http:// or https:// URL, or a plugin's"
    # Podman reads what follows a comma as further options of the mount, such as its source.
    if model == "docker" and any(re.search('[,"]', path) for path in machinetype.tmp_binds):
        found["tmp_binds"] = "with machine_model docker, a path in tmp_binds cannot hold a comma or a quote"
    if machinetype.software_trees and model not in ("process", "singularity", "docker"):
        found["software_trees"] = "software_trees needs machine_model singularity, docker or process"
    if machinetype.image_signing_dn:
        try:
            re.compile(machinetype.image_signing_dn)
        except re.PatternError as error:
            found["image_signing_dn"] = f"image_signing_dn is not a regular expression: {error}"
        if model in ("docker", "process"):
            found["image_signing_dn"] = f"image_signing_dn cannot be checked with machine_model {model}"
    if not template and (
        model == "process"
        or (model in ("docker", "singularity") and machinetype.container_command == "/user_data")
    ):
        found["user_data"] = f"{machinetype.name} has nothing to run: it needs user_data"
    elif template and not _is_source(template):
        found["user_data"] = "user_data must be a file, or an http:// or https:// URL, or a plugin's"
    for unit in ("processors", "wallclock_seconds"):
        if getattr(machinetype, f"max_{unit}") < getattr(machinetype, f"min_{unit}"):
            found[f"max_{unit}"] = f"max_{unit} is less than min_{unit}"
    for member in machinetype.user_data_files.keys() & machinetype.user_data_options:
        found[f"user_data_file_{member}"] = (
            f"user_data_file_{member} and user_data_option_{member} are both set"
        )
    for key in ("htcondor_requirements", "demand_constraint"):
        try:
            classad2.ExprTree(getattr(machinetype, key) or "true")
        except classad2.ClassAdException:
            found[key] = f"{key} is not a ClassAd expression"
    if machinetype.demand_url and not is_web_url(machinetype.demand_url):
        found["demand_url"] = "demand_url must be an http:// or https:// URL"
    elif machinetype.demand_url and (machinetype.demand_schedd or machinetype.demand_pool):
        found["demand_url"] = "a type has one hint: demand_url, or else demand_schedd and demand_pool"
    return found
