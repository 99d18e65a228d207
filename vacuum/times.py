"""Times as people write and read them."""

import re
import time

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(
    r"([0-9]+(?:\.[0-9]+)?) *(seconds?|secs?|minutes?|mins?|hours?|hrs?|days?|weeks?|[smhdw]) *"
)


def seconds_in(span: str) -> int:
    """Of such as `8h`, `1h 30m`, `2 days` or `12:00:00`. Else 0, since a bare number could be any unit."""
    span = re.sub(r"\A([0-9]+):([0-5][0-9]):([0-5][0-9])\Z", r"\1h\2m\3s", span.lower())
    if len(span) > 100 or _SPAN.sub("", span):
        return 0
    return int(sum(float(number) * _UNITS[unit[0]] for number, unit in _SPAN.findall(span)))


def clock(when: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(when))
