"""Just enough of ClassAds for the plugin protocol.

`classad2` is a native library that a job cannot easily bring, and would double a plugin's memory.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

type Value = bool | int | str | Mapping[str, Value] | Sequence[Value]

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(
    rb"(\w++)\s*+=\s*+(" + _STRING + rb")\s*+(?=[;\]])|" + _STRING + rb"|'(?:[^'\\]++|\\.)*+'|\w++|[][\"]",
    re.DOTALL,
)
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|[0-7]{1,2}|.)", re.DOTALL)
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))


def read_strings(text: bytes) -> Iterator[dict[str, str]]:
    """The attributes that are plain strings, by lower-case name, of each of a series of ads."""
    depth = 0
    ad: dict[str, str] = {}
    for token in _TOKEN.finditer(text):
        if token[0] == b"[":
            depth += 1
        elif token[0] == b"]":
            depth -= 1
            if depth == 0:
                yield ad
                ad = {}
        elif token[1] and depth == 1:
            ad[token[1].decode().lower()] = os.fsdecode(_ESCAPE.sub(_unescape, token[2][1:-1]))
        elif token[0] == b'"' or depth < 1:
            raise ValueError(f"no ClassAd at byte {token.start()}")
    if depth:
        raise ValueError("the last ClassAd is incomplete")


def read_old_strings(text: bytes) -> dict[str, str]:
    """Likewise for the starter's `.job.ad` and `.machine.ad`, where only quotes are escaped."""
    pairs = re.findall(rb'(?m)^(\w+) = "(.*)"$', text)
    return {name.decode().lower(): os.fsdecode(value.replace(b'\\"', b'"')) for name, value in pairs}


def unparse(value: Value) -> str:
    match value:
        case bool() | int():
            return str(value).lower()
        case str():
            text = os.fsencode(value).decode("latin-1")
            return '"' + re.sub(r'[^ -~]|["\\]', lambda found: f"\\{ord(found[0]):03o}", text) + '"'
        case Mapping():
            return "[ " + "; ".join(f"{name} = {unparse(item)}" for name, item in value.items()) + " ]"
    return "{ " + ", ".join(map(unparse, value)) + " }"


def _unescape(escape: re.Match[bytes]) -> bytes:
    code = escape[1]
    return bytes([int(code, 8) if code[0] in b"01234567" else _CONTROLS.get(code[0], code[0])])
