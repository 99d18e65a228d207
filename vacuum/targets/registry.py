"""The registered targets. Each has a directory, with its record and its credentials."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import msgspec
from msgspec import Meta, Struct

from jobrouter.routes import TYPE_NAME
from vacuum import site
from vacuum.config.schema import Count, Duration, Positive
from vacuum.config.values import describe, did_you_mean
from vacuum.errors import VacuumError
from vacuum.files import read_bounded, write_atomically
from vacuum.targets import LOCAL

type Order = Literal["fill", "balance"]
type System = Literal["slurm", "pbs", "lsf", "sge", "condor", "flux", "nqs"]

# The blahp puts these into shell scripts unquoted, so they hold nothing that a shell would act on.
PLAIN_PATH = r"[\w./][\w./+@-]{0,400}"
_HOST = r"[A-Za-z0-9][A-Za-z0-9.-]{0,252}(:[0-9]{1,5})?"
_MAX_BYTES = 2**16


def _text(pattern: str, title: str) -> Meta:
    return Meta(pattern=rf"(?a)\A{pattern}\Z", title=title)


Name = Annotated[str, _text(TYPE_NAME, "up to 48 letters a to z, digits and hyphens")]
Login = Annotated[str, _text(rf"\w[\w.@-]{{0,127}}@{_HOST}", "USER@HOST or USER@HOST:PORT")]
Address = Annotated[str, _text(_HOST, "HOST or HOST:PORT")]
Word = Annotated[str, _text(r"\w[\w.@+-]{0,255}", "a name of letters, digits and . _ @ + -")]
Directory = Annotated[str, _text(PLAIN_PATH, "a path of letters, digits and / . _ @ + -")]
Options = Annotated[str, _text(r"[\w =:,./@+-]{1,1000}", "options of letters, digits and = : , . / _ @ + -")]


class Target(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A batch system, another pool, this pool, or a group of `members`."""

    version: Literal[1] = 1
    name: Name
    batch: System | None = None
    login: Login | None = None
    queue: Word | None = None
    project: Word | None = None
    submit_options: Options | None = None
    schedd: Word | None = None
    pool: Address | None = None
    directory: Directory | None = None
    scratch: Directory | None = None
    max_job_seconds: Annotated[int, Meta(ge=600, le=2**31 - 1, title="600 or more")] | None = None
    core_hours: Positive | None = None
    max_pending: Count | None = None
    max_per_cycle: Count | None = None
    full_starts: Annotated[int, Meta(ge=0, le=10_000, title="a whole number up to 10,000")] = 2
    full_seconds: Duration = 600
    members: tuple[Name, ...] = ()
    order: Order = "fill"

    @property
    def place(self) -> str:
        if self.members:
            return f"{self.order}: {' '.join(self.members)}"
        if self.batch:
            return f"{self.batch} at {self.login or 'this host'}"
        return f"{self.schedd} in {self.pool}" if self.schedd else "this pool"


class Choice(Struct, frozen=True):
    order: Order
    members: tuple[Choice | Target, ...]

    def leaves(self) -> dict[str, Target]:
        found: dict[str, Target] = {}
        for member in self.members:
            found |= member.leaves() if isinstance(member, Choice) else {member.name: member}
        return found


_ANY_PLACE = {"max_pending", "max_per_cycle", "full_starts", "full_seconds"}
_REMOTE = _ANY_PLACE | {"directory", "scratch", "max_job_seconds", "core_hours"}
_FIELDS = {
    "the local pool": _ANY_PLACE,
    "a group": {"members", "order"},
    "a batch system": _REMOTE | {"batch", "login", "queue", "project", "submit_options"},
    "another pool": _REMOTE | {"schedd", "pool"},
}


def option(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def target_from(fields: Mapping[str, Any]) -> Target:
    """Check what an admin has given."""
    hints = get_type_hints(Target, include_extras=True)
    for field, value in fields.items():
        try:
            msgspec.convert(value, hints[field])
        except msgspec.ValidationError:
            what = {"name": "a target's name", "members": "the members"}.get(field, option(field))
            raise VacuumError(f"{what} must be {describe(hints[field])[1]}, not {value!r}") from None
    target = msgspec.convert(fields, Target)
    if target.name == LOCAL:
        kind = "the local pool"
    elif target.members:
        kind = "a group"
    elif target.batch or (target.schedd and target.pool):
        kind = "a batch system" if target.batch else "another pool"
    else:
        raise VacuumError("a target needs --batch, or --schedd and --pool")
    for each in msgspec.structs.fields(Target):
        if each.name not in {"name", *_FIELDS[kind]} and getattr(target, each.name) != each.default:
            raise VacuumError(f"{option(each.name)} does not apply to {kind}")
    for field in ["scratch"] if target.login else ["scratch", "directory"]:
        if not (getattr(target, field) or "/").startswith("/"):
            raise VacuumError(f"{option(field)} must be an absolute path")
    return target


def directory_of(name: str) -> Path:
    return site.TARGET_DIR / name


def names() -> list[str]:
    return sorted({LOCAL, *(path.parent.name for path in site.TARGET_DIR.glob("*/target.json"))})


def load(name: str) -> Target:
    path = directory_of(name) / "target.json"
    if not (re.fullmatch(TYPE_NAME, name) and path.exists()):
        if name == LOCAL:
            return Target(name=LOCAL)
        hint = did_you_mean(name, names()) or "; register it with `vacuum target add`"
        raise VacuumError(f"no target is named {name!r}{hint}")
    try:
        return msgspec.json.decode(read_bounded(path, _MAX_BYTES), type=Target)
    except msgspec.DecodeError as error:
        raise VacuumError(f"{path} is damaged, or from a later release: {error}") from error


def save(target: Target) -> None:
    resolve(target.order, target.members, (target.name,))
    (directory := directory_of(target.name)).mkdir(exist_ok=True)
    directory.chmod(0o755)
    write_atomically(directory / "target.json", msgspec.json.encode(target), mode=0o644, durable=True)


def resolve(order: Order, members: Sequence[str], within: tuple[str, ...] = ()) -> Choice:
    """Replace names by targets, and groups by their members."""
    resolved: list[Choice | Target] = []
    for name in dict.fromkeys(map(str.lower, members)):
        if name in within:
            raise VacuumError(f"the group {name} would contain itself")
        target = load(name)
        resolved.append(resolve(target.order, target.members, (*within, name)) if target.members else target)
    return Choice(order, tuple(resolved))
