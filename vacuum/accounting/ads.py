"""A job ad as the history has it, with only the values that are asked for parsed."""

import functools
from typing import Any

import classad2

_LARGEST = 2**31 - 1  # Of APEL's columns.


class BadAd(Exception):
    """Why an ad gives no record although it may stand for real work."""


class Attribute:
    __slots__ = ("name", "prefix")

    def __init__(self, name: str) -> None:
        self.name = name
        self.prefix = f"\n{name.lower()} = ".encode()


class Ad:
    """`text` starts and ends with a line break. Searching it is ten times as fast as parsing it."""

    __slots__ = ("_lower", "_text")

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._lower = text.lower()  # Names are in whatever case they were first given.

    def raw(self, attribute: Attribute) -> bytes | None:
        start = self._lower.find(attribute.prefix)
        if start < 0:
            return None
        start += len(attribute.prefix)
        return self._text[start : self._text.find(b"\n", start)]

    def number(self, attribute: Attribute) -> float:
        """An amount or a time, which is 0 if the ad has none."""
        if (raw := self.raw(attribute)) is None:
            return 0
        try:
            number = float(raw)
        except ValueError:
            number = self._evaluate(attribute, raw, int | float) or 0
        if not 0 <= number <= _LARGEST:
            raise BadAd(f"{attribute.name} is {number:g}, outside 0 to {_LARGEST:,}")
        return number

    def text(self, attribute: Attribute) -> str:
        """Empty if the ad has none."""
        if (raw := self.raw(attribute)) is None:
            return ""
        pieces = raw.decode(errors="backslashreplace").split('"')
        if len(pieces) == 3 and not pieces[0] and not pieces[2]:
            return pieces[1]
        return self._evaluate(attribute, raw, str) or ""

    def record(self, attribute: Attribute) -> dict[str, Any]:
        """A nested ad, with its names in lower case."""
        raw = self.raw(attribute)
        return (raw is not None and self._evaluate(attribute, raw, dict)) or {}

    def _evaluate(self, attribute: Attribute, raw: bytes, kind: Any) -> Any:
        try:
            value = _constant(raw)
            if value is _DEPENDENT:
                value = _plain(_parse(self._text).eval(attribute.name))
        except classad2.ClassAdException, ValueError, KeyError:
            raise BadAd(f"{attribute.name} cannot be parsed: {raw[:80]!r}") from None
        if value is classad2.Value.Undefined:
            return None
        if isinstance(value, classad2.Value) or not isinstance(value, kind):
            raise BadAd(f"{attribute.name} has a value of the wrong type: {raw[:80]!r}")
        return value


def is_routed_source(text: bytes) -> bool:
    """Those are half of a history, so worth a short cut. A few lack the attribute."""
    return b'\nRoutedToJobId = "' in text


_DEPENDENT = object()


@functools.lru_cache(maxsize=256)
def _constant(raw: bytes) -> Any:
    """The value of an expression that needs no other attribute. A pool's ads repeat a few of those."""
    alone = _parse(b"VacuumValue = " + raw)
    value = alone.lookup("VacuumValue")
    if isinstance(value, classad2.ExprTree) and any(alone.externalRefs(value)):  # No names gives [""].
        return _DEPENDENT
    return _plain(alone.eval("VacuumValue"))


def _parse(text: bytes) -> Any:
    return classad2.parseOne(text.decode(errors="backslashreplace").strip(), classad2.Parser.Old)


def _plain(value: Any) -> Any:
    """A nested ad is of no use once the ad around it has been freed."""
    if isinstance(value, classad2.ClassAd):
        return {name.lower(): value.eval(name) for name in value}
    return value
