"""Turn one section's text into values of the types that the schema asks for."""

import difflib
import functools
import re
import typing
from collections.abc import Iterable
from configparser import RawConfigParser
from typing import Any

import msgspec
import msgspec.inspect

from vacuum.config.ini import Entry
from vacuum.config.problems import Place, Problem, Severity
from vacuum.config.schema import FAMILIES, Line
from vacuum.config.spellings import NO_EFFECT, RENAMED

_COMMENTS = "a comment after a value starts with ` ;`"

type Keys = dict[str, Any]
"""The keys that a section takes, with their types. A family of keys is listed by its prefix."""


class Values(msgspec.Struct):
    """A section's valid values by field name, and where each key was set."""

    fields: dict[str, Any] = {}
    places: dict[str, Place] = {}
    problems: list[Problem] = []


def keys_of(record: type[msgspec.Struct]) -> Keys:
    prefixes = {field: prefix for prefix, field in FAMILIES.items()}
    hints = typing.get_type_hints(record, include_extras=True)
    return {prefixes.get(field, field): hint for field, hint in hints.items() if field != "name"}


def read_values(entries: Iterable[Entry], keys: Keys, elsewhere: dict[str, Keys]) -> Values:
    """Convert the entries, of which the last of each key counts. `elsewhere` has the other sections' keys."""
    values = Values()
    latest: dict[str, Entry] = {}
    for entry in entries:
        key = RENAMED.get(entry.key, entry.key)
        if (other := latest.get(key)) and other.key != entry.key and other.value != entry.value:
            message = f"{entry.key} and {other.key} ({other.place}) are one key with two values; remove one"
            values.problems.append(Problem(entry.place, message))
        latest[key] = entry
    for key, entry in latest.items():
        values.places[key] = entry.place
        try:
            _refuse_swallowed_key(entry, keys)
            if prefix := _family(key, keys):
                values.fields.setdefault(FAMILIES[prefix], {})[_member(key, prefix)] = _member_value(
                    prefix, entry
                )
            elif key in keys:
                if entry.value:
                    values.fields[key] = _convert(entry, keys[key])
            elif key in NO_EFFECT:
                values.problems.append(
                    Problem(entry.place, f"{key} has no effect: {NO_EFFECT[key]}", "notice")
                )
            else:
                raise ValueError(_unknown(key, keys, elsewhere))
            if key not in NO_EFFECT and re.match(r".*\s#\s", entry.value):
                # Vac kept such text, and an option may well be a line of a script.
                severity: Severity = "warning" if "_option_" in key else "error"
                message = f"the `#` is part of {entry.key}; {_COMMENTS}"
                values.problems.append(Problem(entry.place, message, severity))
        except ValueError as error:
            values.problems.append(Problem(entry.place, str(error)))
    return values


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(choices), n=1)
    return f"; did you mean {close[0]}?" if close else ""


def takes(key: str, keys: Keys) -> bool:
    return RENAMED.get(key, key) in keys or _family(key, keys) is not None


def _family(key: str, keys: Keys) -> str | None:
    return next((prefix for prefix in FAMILIES if prefix in keys and key.startswith(prefix)), None)


def _member(key: str, prefix: str) -> str:
    if not re.fullmatch(r"[a-z0-9_]+", name := key.removeprefix(prefix)):
        raise ValueError(f"{key!r}: only letters a to z, digits and _ may follow {prefix}")
    return name


def _member_value(prefix: str, entry: Entry) -> Any:
    return _convert(entry, Line) if prefix.endswith("_file_") else entry.value


def _refuse_swallowed_key(entry: Entry, keys: Keys) -> None:
    for line in entry.value.splitlines()[1:]:
        if (assignment := re.match(r"(\w+)\s*=", line)) and takes(assignment[1].lower(), keys):
            raise ValueError(f"{assignment[1]} is indented, so it would be part of {entry.key}; line them up")


def _convert(entry: Entry, hint: Any) -> Any:
    kind, expected = describe(hint)
    value: object = entry.value
    match kind:
        case msgspec.inspect.BoolType():
            value = RawConfigParser.BOOLEAN_STATES.get(entry.value.lower(), value)
        case msgspec.inspect.LiteralType():
            value = entry.value.lower()
        case msgspec.inspect.VarTupleType():
            # Commas separate too, except within a path.
            value = re.findall(r"/\S*(?<!,)|[^\s,]+", entry.value)
        case msgspec.inspect.IntType() | msgspec.inspect.FloatType():
            # Takes what Vac took, such as `.5` and `010`. The conversion below still refuses fractions.
            value = float(entry.value) if re.fullmatch(r"\+?[0-9]*\.?[0-9]+\.?", entry.value) else value
    try:
        if (converted := msgspec.convert(value, hint, strict=False)) is not None:
            return converted
    except msgspec.ValidationError:
        pass
    advice = f" ({_COMMENTS})" if "#" in entry.value else ""
    raise ValueError(f"{entry.key} must be {expected}, not {entry.value[:80]!r}{advice}")


@functools.cache
def describe(hint: Any) -> tuple[msgspec.inspect.Type, str]:
    """A type without its wrappers, and how to say it in words."""
    return _unwrap(msgspec.inspect.type_info(hint), "text")


def _unwrap(kind: msgspec.inspect.Type, words: str) -> tuple[msgspec.inspect.Type, str]:
    match kind:
        case msgspec.inspect.Metadata():
            return _unwrap(kind.type, (kind.extra_json_schema or {}).get("title", words))
        case msgspec.inspect.UnionType():
            return _unwrap(kind.types[0], words)
        case msgspec.inspect.VarTupleType():
            return kind, f"a list, each {_unwrap(kind.item_type, words)[1]}"
        case msgspec.inspect.LiteralType():
            return kind, f"one of {', '.join(map(str, kind.values))}"
        case msgspec.inspect.BoolType():
            return kind, "true or false"
    return kind, words


def _unknown(key: str, keys: Keys, elsewhere: dict[str, Keys]) -> str:
    for section, other_keys in elsewhere.items():
        if takes(key, other_keys):
            return f"{key} belongs in {section}"
    known = [name for name in (*keys, *RENAMED, *NO_EFFECT) if name not in FAMILIES]
    for prefix in FAMILIES.keys() & keys:
        head, _, tail = key.replace("_", " ", prefix.count("_") - 1).partition("_")
        if tail and difflib.SequenceMatcher(None, head.replace(" ", "_") + "_", prefix).ratio() > 0.85:
            known.append(prefix + tail)
    return f"unknown key {key!r}{did_you_mean(key, known)}"
