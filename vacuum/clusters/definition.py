"""The file that describes a cluster: one `[cluster NAME]` section, in the format of the site's config."""

import pwd
import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from vacuum import site
from vacuum.config.ini import read_sections
from vacuum.config.problems import Place, Problem
from vacuum.config.schema import Count, Group, Line, Positive, TargetName
from vacuum.config.values import keys_of, read_values
from vacuum.environments.builder import check
from vacuum.environments.request import DEFAULT_CHANNEL, Request, Unsatisfiable, public_url, split_packages
from vacuum.errors import VacuumError
from vacuum.times import seconds_in

NAME = r"[a-z0-9][a-z0-9-]{0,23}"
MAX_SIZE = 100_000

type Middleware = Literal["htcondor", "workqueue", "spark"]
Size = Annotated[int, Meta(ge=0, le=MAX_SIZE, title=f"a number of workers, up to {MAX_SIZE:,}")]
Account = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_][A-Za-z0-9_.-]*\Z", title="an account's name")]

_LONGEST_SECONDS = 365 * 86400
_SPELLINGS = {"condor": "htcondor", "wq": "workqueue", "makeflow": "workqueue"}
_NOT_MEMBERS = ("root", "condor", site.ACCOUNT)


class Definition(Struct, frozen=True, kw_only=True):
    name: str
    middleware: Middleware
    size: Size
    lifetime: Line
    members: tuple[Account, ...]
    cpus: Count = 1
    memory_mb: Count | None = None
    disk_gb: Positive | None = None
    head_memory_mb: Count = 2048
    worker_lifetime: Line = "1 day"
    os: Line | None = None
    image: Line | None = None
    packages: str = ""
    channel: Line = DEFAULT_CHANNEL
    targets: tuple[TargetName, ...] = ("local",)
    target_order: Literal["fill", "balance"] = "fill"
    flocking: bool = False
    isolation: bool = True
    accounting_group: Group | None = None

    @property
    def request(self) -> Request:
        return Request(self.os, self.image, split_packages(self.packages), self.channel)


def read_definition(path: Path) -> Definition:
    """Raises a VacuumError that lists every problem."""
    preamble, *sections = read_sections(path)
    _refuse(preamble.problems)
    if len(sections) != 1 or sections[0].words[0] != "cluster":
        raise VacuumError(f"{path} must have exactly one section, [cluster NAME]")
    (section,) = sections
    problems, name = section.problems, " ".join(section.words[1:])
    if not re.fullmatch(NAME, name):
        problems.append(
            Problem(section.place, "a cluster has one name, of up to 24 letters a to z, digits and hyphens")
        )
    for entry in section.entries:
        if entry.key == "middleware" and (word := re.sub(r"[ _-]", "", entry.value.lower())).isalpha():
            entry.value = _SPELLINGS.get(word, word)
    values = read_values(section.entries, keys_of(Definition), {})
    problems += values.problems
    for key in ("middleware", "size", "lifetime", "members"):
        if values.fields.get(key, ()) == () and not any(p.place == values.places.get(key) for p in problems):
            problems.append(Problem(section.place, f"the cluster needs `{key}`"))
    _refuse(problems)

    for key in ("image", "channel"):
        if key in values.fields:
            values.fields[key] = _beside(path, values.fields[key])
    values.fields["members"] = tuple(dict.fromkeys(values.fields["members"]))
    definition = Definition(name=name, **values.fields)
    _refuse(
        [
            Problem(values.places.get(key, Place(path)), text)
            for key, text in _contradictions(definition).items()
        ]
    )
    return definition


def _beside(path: Path, name: str) -> str:
    candidate = path.parent / name
    return str(candidate.resolve()) if name != DEFAULT_CHANNEL and candidate.exists() else name


def _contradictions(definition: Definition) -> dict[str, str]:
    found = {}
    for key in ("lifetime", "worker_lifetime"):
        if not 10 <= seconds_in(span := getattr(definition, key)) <= _LONGEST_SECONDS:
            found[key] = f"{key} must be from 10 seconds to 365 days, with its unit, as in `8h`, not {span!r}"
    for member in definition.members:
        try:
            pwd.getpwnam(member)
        except KeyError:
            found["members"] = f"this host has no account named {member}"
        if member in _NOT_MEMBERS:
            found["members"] = f"members are people's accounts, not {member}"
    if public_url(definition.channel) != definition.channel:
        found["channel"] = "every account can read a cluster's record, so its channel cannot hold a login"
    if definition.flocking and definition.middleware != "htcondor":
        found["flocking"] = "only an HTCondor cluster can be flocked to"
    try:
        check(definition.request)
    except Unsatisfiable as error:
        found[error.key] = str(error)
    return found


def _refuse(problems: list[Problem]) -> None:
    if problems:
        ordered = sorted(problems, key=lambda problem: problem.place)
        raise VacuumError("; ".join(f"{problem.place}: {problem.message}" for problem in ordered))
