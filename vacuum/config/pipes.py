"""Turn `[vacuum_pipe]` sections, and what their experiments publish, into `[machinetype]` sections."""

import re
from typing import Any, NamedTuple

from msgspec import Struct

from jobrouter.routes import TYPE_NAME
from transfer_plugins.urls import is_web_url
from vacuum.config.ini import Entry, Section
from vacuum.config.pipe_entries import ISOLATED_MODELS, RefusedError, accepted, canonical, hold_to_ceilings
from vacuum.config.pipe_fetch import Pipe, Pipes
from vacuum.config.problems import Place, Problem
from vacuum.config.resolve import MACHINETYPE_KEYS, base_directory
from vacuum.config.schema import Settings
from vacuum.config.values import Values, read_values

_SECRETS = ("user_data_file_", "token_file_", "user_data_proxy_", "machinetype_path")


class Described(NamedTuple):
    section: Section
    pipe: str | None


class Expansion(Struct):
    types: dict[str, Described] = {}
    broken: dict[str, Problem] = {}
    """A pipe that gives nothing is listed as `NAME-*`."""
    problems: list[Problem] = []


def expand(
    sections: dict[tuple[str, ...], Section], defaults: list[Entry], settings: Settings, pipes: Pipes
) -> Expansion:
    """Every machine type's section, the site's own included.

    An experiment's mistakes are only warnings, so that they never hold up the site's own config.
    """
    expansion, own = Expansion(), {}
    defaults = [entry for entry in defaults if not entry.key.startswith(_SECRETS)]
    for (kind, name), section in sections.items():
        if kind == "vacuum_pipe" or _names_a_pipe(section):
            values = read_values(section.entries, MACHINETYPE_KEYS, {})
            values.problems += section.problems
            if not is_web_url(values.fields.get("vacuum_pipe_url", "")):
                message = f"{name} needs a vacuum_pipe_url that starts with http:// or https://"
                values.problems.append(Problem(values.places.get("vacuum_pipe_url", section.place), message))
            expansion.problems += values.problems
            if error := next((problem for problem in values.problems if problem.severity == "error"), None):
                expansion.broken[_label(kind, name)] = error
            else:
                own[kind, name] = values
    fetched = pipes.read({values.fields["vacuum_pipe_url"] for values in own.values()})
    for key, values in own.items():
        expander = _Expander(key, values, sections, defaults, settings, expansion)
        expander.expand(fetched[values.fields["vacuum_pipe_url"]])
    for (kind, name), section in sections.items():
        if kind == "machinetype" and name not in expansion.types and not _names_a_pipe(section):
            _add_local(name, section, sections, expansion)
    return expansion


def _add_local(
    name: str, section: Section, sections: dict[tuple[str, ...], Section], result: Expansion
) -> None:
    """A section that only amends a pipe's type is no type while the pipe does not supply that."""
    keys = {canonical(entry.key): entry.value for entry in section.entries}
    is_whole = keys.keys() >= {"root_image", "user_data"} or _is_unisolated(keys)
    pipes = [pipe for kind, pipe in sections if kind == "vacuum_pipe" and name.startswith(f"{pipe}-")]
    if is_whole or not pipes:
        result.types[name] = Described(section, None)
        result.broken.pop(name, None)
        return
    result.problems += section.problems + read_values(section.entries, MACHINETYPE_KEYS, {}).problems
    result.problems.append(
        absent := Problem(section.place, f"pipe {pipes[-1]} has no type {name}", "warning")
    )
    result.broken.setdefault(name, absent)


def _is_unisolated(keys: dict[str, str]) -> bool:
    return "glidein_pool" in keys or keys.get("machine_model", "").lower() not in ("", *ISOLATED_MODELS)


def _names_a_pipe(section: Section) -> bool:
    return any(entry.key == "vacuum_pipe_url" for entry in section.entries)


def _label(kind: str, name: str) -> str:
    return f"{name}-*" if kind == "vacuum_pipe" else name


class _Expander(Struct):
    key: tuple[str, str]
    values: Values
    sections: dict[tuple[str, ...], Section]
    defaults: list[Entry]
    settings: Settings
    result: Expansion

    @property
    def place(self) -> Place:
        return self.values.places["vacuum_pipe_url"]

    def expand(self, pipe: Pipe) -> None:
        kind, name = self.key
        document, fault = pipe.document, pipe.fault
        if document and ("machinetypes" in document) != (kind == "vacuum_pipe"):
            document, fault = None, "`machinetypes` goes with a [vacuum_pipe] section, and only with that"
        if document is None:
            self.result.broken[_label(kind, name)] = self._warn(f"the experiment's pipe is unusable: {fault}")
            return
        if fault:
            self._warn(f"using the last good copy: {fault}")
        if kind != "vacuum_pipe":  # Vac 2's form: one type, whose own section names the pipe.
            if (keys := self._vet(name, document)) is not None:
                self._add(name, keys, self.values.fields.get("target_share", 1))
            return

        entries: dict[str, dict[str, str]] = {}
        for raw in document["machinetypes"]:
            suffix = str(raw.get("suffix") or "").strip().lower()
            if fault := self._fault_of(suffix, entries):
                self._warn(f"the entry with suffix {suffix[:60]!r} is ignored: {fault}")
            elif (keys := self._vet(f"{name}-{suffix}", raw)) is not None:
                entries[f"{name}-{suffix}"] = keys
        # As for Vac, an entry with no share gets none, unless no entry has one.
        absent = int(not any("target_share" in keys for keys in entries.values()))
        weights = {each: float(keys.get("target_share", absent)) for each, keys in entries.items()}
        unit = self.values.fields.get("target_share", 1) / (sum(weights.values()) or 1)
        for each, keys in entries.items():
            self._add(each, keys, unit * weights[each])

    def _fault_of(self, suffix: str, taken: dict[str, Any]) -> str | None:
        name = f"{self.key[1]}-{suffix}"
        if not suffix or not re.fullmatch(TYPE_NAME, name):
            return "with the pipe's name, a suffix must make up to 48 letters a to z, digits and hyphens"
        if name in taken:
            return "it is there twice"
        for kind, other in self.sections:
            if kind == "vacuum_pipe" and len(other) > len(self.key[1]) and name.startswith(f"{other}-"):
                return f"such names belong to the pipe {other}"
        if (local := self.sections.get(("machinetype", name))) and _names_a_pipe(local):
            return f"{name} has a pipe of its own"
        return None

    def _vet(self, name: str, raw: dict[str, Any]) -> dict[str, str] | None:
        of_site = {canonical(entry.key): entry.value for entry in self._of_site(name)}
        base = base_directory(self.key[1], of_site.get("machinetype_path"))
        try:
            if _is_unisolated(of_site):
                raise RefusedError("no pipe has a say in a type that the site runs outside a VM or container")
            keys, remarks = accepted(raw, base / "files", self.place)
            remarks += hold_to_ceilings(keys, set(of_site), self.settings)
        except RefusedError as error:
            self.result.broken[name] = self._warn(f"{name} is refused: {error}")
            return None
        for remark in remarks:
            self._warn(f"{name}: {remark}")
        return {
            key: text for key, text in keys.items() if canonical(key) not in of_site or key == "target_share"
        }

    def _add(self, name: str, keys: dict[str, str], share: float) -> None:
        """Later entries win: the pipe's, then the pipe's section, then the type's own."""
        entries = [Entry(key, text, self.place) for key, text in keys.items()]
        entries += [*self.defaults, *self.sections[self.key].entries]
        entries += [Entry("target_share", f"{share:.12f}", self.place), *self._local(name)]
        local = self.sections.get(("machinetype", name))
        section = Section(("machinetype", name), self.place, entries, local.problems if local else [])
        self.result.types[name] = Described(section, self.key[1])

    def _of_site(self, name: str) -> list[Entry]:
        return [*self.defaults, *self.sections[self.key].entries, *self._local(name)]

    def _local(self, name: str) -> list[Entry]:
        section = self.sections.get(("machinetype", name))
        return section.entries if section else []

    def _warn(self, message: str) -> Problem:
        self.result.problems.append(
            problem := Problem(self.place, f"pipe {self.key[1]}: {message}", "warning")
        )
        return problem
