"""Read the configuration files into records, collecting every problem on the way."""

import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from jobrouter.routes import TYPE_NAME
from vacuum.config.ini import Entry, Section, read_sections
from vacuum.config.pipe_fetch import Pipes
from vacuum.config.pipes import expand
from vacuum.config.problems import Place, Problem
from vacuum.config.resolve import MACHINETYPE_KEYS, SETTINGS_KEYS, resolve_machinetype, resolve_settings
from vacuum.config.schema import FAMILIES, MachineType, Settings
from vacuum.config.values import Keys, Values, did_you_mean, read_values, takes
from vacuum.errors import VacuumError
from vacuum.files import user_cache

DEFAULT_PATHS = (Path("/etc/vacuum.d"), Path("/etc/vacuum.conf"))
_SECTIONS = ("settings", "machinetype", "vmtype", "vacuum_pipe", "targetshares", "factories", "default")


class Config(msgspec.Struct, frozen=True):
    """`machinetypes` has only the sound ones: a fault in one section spoils that type alone."""

    settings: Settings
    machinetypes: dict[str, MachineType]
    broken: dict[str, Problem]
    problems: list[Problem]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def checked(self) -> Config:
        if errors := self.errors:
            more = f" (and {len(errors) - 1} more: run `vacuum check`)" if errors[1:] else ""
            raise VacuumError(f"{errors[0].place}: {errors[0].message}{more}")
        return self

    def machinetype(self, name: str) -> MachineType:
        name = name.lower()
        if problem := self.broken.get(name):
            raise VacuumError(f"{problem.place}: {problem.message}")
        if name not in self.machinetypes:
            for label, problem in self.broken.items():
                if fnmatch(name, label):  # Its pipe gave nothing.
                    raise VacuumError(f"{problem.place}: {problem.message}")
            hint = did_you_mean(name, self.checked().machinetypes)
            raise VacuumError(f"no machine type is named {name!r}{hint}")
        return self.machinetypes[name]


def config_files(path: Path | None) -> list[Path]:
    """The files to read, in order; later ones win."""
    files: list[Path] = []
    for source in [path] if path else filter(Path.exists, DEFAULT_PATHS):
        files += sorted(source.iterdir(), key=str) if source.is_dir() else [source]
    return [
        file for file in files if file == path or (file.suffix == ".conf" and not file.name.startswith("."))
    ]


def load_config(path: Path | None, pipes: Pipes | None = None) -> Config:
    """Fetches the Vacuum Pipes, and nothing else."""
    files = config_files(path)
    if not files:
        raise VacuumError(
            f"no *.conf files in {path}" if path else "there is no /etc/vacuum.conf or /etc/vacuum.d/*.conf"
        )
    sections, defaults, shares, shared, strays = _read_site(files)
    settings = resolve_settings(shared)

    for (_, name), section in sections.items():
        section.entries[:0] = [
            Entry("target_share", e.value, e.place) for e in shares.entries if e.key == name
        ]
    inheritable = [entry for entry in defaults.entries if takes(entry.key, MACHINETYPE_KEYS)]
    piped = expand(sections, inheritable, settings, pipes or Pipes(user_cache()))

    machinetypes, broken, problems = {}, piped.broken, strays + shared.problems + piped.problems
    for name, (section, pipe) in piped.types.items():
        own = _values_of(
            section, [] if pipe else inheritable, MACHINETYPE_KEYS, {"[settings]": SETTINGS_KEYS}
        )
        written, is_vmtype = len(own.problems), section.words[0] == "vmtype"
        machinetype = resolve_machinetype(name, section.place, own, shared, is_vmtype=is_vmtype, pipe=pipe)
        # What an experiment publishes, or fails to, never makes the site's config wrong.
        if lacks := own.problems[written:] if pipe else []:
            own.problems[written:] = [
                Problem(p.place, f"pipe {pipe}: {name}: {p.message}", "warning") for p in lacks
            ]
            broken[name] = own.problems[written]
        problems += own.problems + _unreadable_files(machinetype, shared.places | own.places)
        if error := next((p for p in own.problems + shared.problems if p.severity == "error"), None):
            broken[name] = error
        elif not lacks:
            machinetypes[name] = machinetype
    return Config(
        settings, machinetypes, broken, sorted(dict.fromkeys(problems), key=lambda problem: problem.place)
    )


def load_settings(files: list[Path]) -> Settings:
    """Only `[settings]`, so no pipe is fetched. An error that could hide one of its keys is raised."""
    site = _read_site(files)
    return (
        Config(resolve_settings(site.shared), {}, {}, site.strays + site.shared.problems).checked().settings
    )


def as_keys(record: MachineType | Settings) -> dict[str, Any]:
    """The record as an admin would write it, without the keys that are unset."""
    fields = msgspec.structs.asdict(record)
    fields.pop("name", None)
    for prefix, field in FAMILIES.items():
        fields |= {prefix + member: value for member, value in fields.pop(field, {}).items()}
    return {key: value for key, value in fields.items() if value is not None}


class _Site(NamedTuple):
    sections: dict[tuple[str, ...], Section]
    """The machine types and the pipes."""
    defaults: Section
    shares: Section
    shared: Values
    strays: list[Problem]


def _read_site(files: list[Path]) -> _Site:
    strays: list[Problem] = []
    sections = _merge([section for file in files for section in read_sections(file)], strays)
    defaults, shares, settings = (
        sections.pop((name,), Section((), Place(Path()))) for name in ("default", "targetshares", "settings")
    )
    inherited = [entry for entry in defaults.entries if takes(entry.key, SETTINGS_KEYS)]
    shared = _values_of(settings, inherited, SETTINGS_KEYS, {"a [machinetype] section": MACHINETYPE_KEYS})
    shared.problems += defaults.problems + shares.problems
    shared.problems += read_values(defaults.entries, SETTINGS_KEYS | MACHINETYPE_KEYS, {}).problems
    return _Site(sections, defaults, shares, shared, strays)


def _values_of(section: Section, inherited: list[Entry], keys: Keys, elsewhere: dict[str, Keys]) -> Values:
    values = read_values(inherited + section.entries, keys, elsewhere)
    values.problems += section.problems
    return values


def _merge(sections: list[Section], problems: list[Problem]) -> dict[tuple[str, ...], Section]:
    """Join the sections of one name. Problems that belong to none of them are added to `problems`."""
    merged: dict[tuple[str, ...], Section] = {}
    for section in sections:
        match section.words:
            case ["settings" | "default" | "targetshares"]:
                key = section.words
            case ["machinetype" | "vmtype", name] if re.fullmatch(TYPE_NAME, name):
                key = ("machinetype", name)
            case ["vacuum_pipe", name] if re.fullmatch(TYPE_NAME, name):
                key = section.words
            case _:
                problems += section.problems + ([_unknown_section(section)] if section.words else [])
                continue
        whole = merged.setdefault(key, Section(section.words, section.place))
        whole.entries += section.entries
        whole.problems += section.problems
    return merged


def _unknown_section(section: Section) -> Problem:
    match section.words:
        case ["factories"]:
            return Problem(
                section.place, "[factories] has no effect: HTCondor finds the worker nodes", "notice"
            )
        case ["space", _]:
            message = "[space] is Vcycle's: use [settings], and leave the space out of [machinetype] headers"
        case ["machinetype" | "vmtype" | "vacuum_pipe", *_]:
            message = "a machine type or a pipe has one name, of up to 48 letters a to z, digits and hyphens"
        case _:
            message = (
                f"unknown section [{' '.join(section.words)}]{did_you_mean(section.words[0], _SECTIONS)}"
            )
    return Problem(section.place, message)


def _unreadable_files(machinetype: MachineType, places: dict[str, Place]) -> list[Problem]:
    """Only warnings: a config is often checked away from the host that has the keys."""
    files = {f"user_data_file_{member}": path for member, path in machinetype.user_data_files.items()}
    files |= {f"token_file_{member}": path for member, path in machinetype.token_files.items()}
    if machinetype.user_data_proxy:
        files |= {key: getattr(machinetype, key) for key in ("user_data_proxy_cert", "user_data_proxy_key")}
    if machinetype.user_data and machinetype.user_data.startswith("/"):
        files["user_data"] = machinetype.user_data
    problems = []
    for key, path in files.items():
        try:
            Path(path).open("rb").close()
        except OSError as error:
            message = f"cannot read {path}: {error.strerror}; machines that need it will not start"
            problems.append(
                Problem(
                    places.get(key) or places.get("user_data_proxy") or min(places.values()),
                    message,
                    "warning",
                )
            )
    return problems
