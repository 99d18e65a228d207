"""Prints docs/keys.md: `scripts/testbed --no-pool python -Bm vacuum.config.reference >docs/keys.md`."""

from collections.abc import Iterator

import msgspec.inspect

from vacuum.config.schema import FAMILIES, MachineType, Settings
from vacuum.config.spellings import NO_EFFECT, RENAMED
from vacuum.config.values import describe, keys_of

_INTRODUCTION = """# Configuration keys

Generated from the schema by `python -m vacuum.config.reference`. See [configuration](configuration.md) for
the file's format. `user_data_option_X` and `user_data_file_X` may also stand in `[settings]`."""


def reference() -> str:
    lines = [_INTRODUCTION]
    for title, record in (("[settings]", Settings), ("[machinetype NAME]", MachineType)):
        lines += [
            "",
            f"## `{title}`",
            "",
            "| Key | Value | Default | Meaning |",
            "|---|---|---|---|",
            *_rows(record),
        ]
    lines += ["", "## Older spellings", "", "| Key | Read as |", "|---|---|"]
    lines += [f"| `{old}` | `{new}` |" for old, new in RENAMED.items()]
    lines += ["", "## Accepted with a notice", "", "| Keys | No effect, because |", "|---|---|"]
    for reason in dict.fromkeys(NO_EFFECT.values()):
        keys = ", ".join(f"`{key}`" for key in NO_EFFECT if NO_EFFECT[key] == reason)
        lines.append(f"| {keys} | {reason} |")
    return "\n".join(lines) + "\n"


def _rows(record: type[msgspec.Struct]) -> Iterator[str]:
    defaults = {field.name: field.default for field in msgspec.structs.fields(record)}
    for key, hint in keys_of(record).items():
        kind = msgspec.inspect.type_info(hint)
        assert isinstance(kind, msgspec.inspect.Metadata), f"{key} has no description"
        meaning = (kind.extra_json_schema or {})["description"]
        is_derived = key in FAMILIES or "Default:" in meaning or meaning.startswith("Overrides")
        default = "" if is_derived else _as_written(defaults[key])
        yield f"| `{key}{'X' * (key in FAMILIES)}` | {describe(hint)[1]} | {default} | {meaning} |"


def _as_written(value: object) -> str:
    match value:
        case None | ():
            return ""
        case bool():
            return f"`{str(value).lower()}`"
        case tuple():
            return f"`{' '.join(value)}`"
    return f"`{value}`"


if __name__ == "__main__":
    print(reference(), end="")
