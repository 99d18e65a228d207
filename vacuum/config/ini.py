"""Vac's dialect of INI, which is Python 2's. Unlike configparser, this keeps each key's line number."""

import re
from pathlib import Path

from msgspec import Struct

from vacuum.config.problems import Place, Problem
from vacuum.errors import VacuumError
from vacuum.files import read_bounded

MAX_FILE_BYTES = 4 * 2**20

_HEADER = re.compile(r"\[([^\]]*)\]\s*(?:[#;].*)?")
_ASSIGNMENT = re.compile(r"([^=:]+)[=:](.*)")


class Entry(Struct):
    key: str
    value: str
    place: Place


class Section(Struct):
    words: tuple[str, ...]
    place: Place
    entries: list[Entry] = []
    problems: list[Problem] = []


def read_sections(path: Path) -> list[Section]:
    """The file's sections. The first has no words, and holds any problems that precede a real one."""
    sections = [Section((), Place(path))]
    try:
        text = read_bounded(path, MAX_FILE_BYTES).decode("utf-8-sig")
    except VacuumError as error:
        return [Section((), Place(path), problems=[Problem(Place(path), str(error))])]
    except UnicodeDecodeError as error:
        place = Place(path, error.object.count(b"\n", 0, error.start) + 1)
        return [
            Section((), place, problems=[Problem(place, "this is not UTF-8 text; save the file as UTF-8")])
        ]

    entry, entry_indent = None, 0
    for number, raw in enumerate(re.split(r"\r\n|\r|\n", text), start=1):
        line, place, section = raw.strip(), Place(path, number), sections[-1]
        indent = len(raw) - len(raw.lstrip())
        continued = entry if indent > entry_indent else None
        # In an option's text an indented `#` is data, as it was for Vac.
        is_free_text = continued is not None and continued.key.startswith("user_data_option_")
        if not line or (line[0] in "#;" and not is_free_text):
            continue
        if (header := _HEADER.fullmatch(line)) and not is_free_text:
            sections.append(Section(tuple(header[1].lower().split()) or ("",), place))
            entry = None
        elif continued:
            continued.value = f"{continued.value}\n{line}".lstrip()
        elif not (assignment := _ASSIGNMENT.fullmatch(line)):
            section.problems.append(Problem(place, "expected `key = value` or `[section]`"))
        else:
            entry, entry_indent = Entry(assignment[1].strip().lower(), _value(assignment[2]), place), indent
            section.entries.append(entry)
            if not section.words:
                section.problems.append(Problem(place, f"{entry.key} comes before any [section]"))
    return sections


def _value(text: str) -> str:
    """Only the first `;` can start a comment, and only after a space, so `http://a;DIRECT` is whole."""
    before, semicolon, _ = text.lstrip().partition(";")
    value = (before if semicolon and before[-1:].isspace() else text).strip()
    return "" if value == '""' else value
