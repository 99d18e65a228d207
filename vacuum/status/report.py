"""One HTML page on the machines of the last days, from the history and the queue."""

import functools
import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from itertools import accumulate
from pathlib import Path

import jinja2
from msgspec import Struct

from vacuum.accounting.ads import Ad, Attribute, BadAd, is_routed_source
from vacuum.accounting.history import HistoryFile, history_files
from vacuum.outcome import outcome_of
from vacuum.plots import plot_machines

_BINS = 1000
_SOURCE, _TYPE, _START, _END, _CPUS, _CODE, _ANY_CODE, _MESSAGE, _ID = map(
    Attribute,
    """RoutedFromJobId VacuumMachineType JobStartDate EnteredCurrentStatus RequestCpus ChirpShutdownCode
    ShutdownCode ChirpShutdownMessage GlobalJobId""".split(),
)


class Life(Struct, frozen=True, gc=False):
    machinetype: str
    started: float
    ended: float
    processors: float = 1
    code: int | None = None
    """None while it runs, and 0 if it left no code."""
    message: str = ""


class _Summary(Struct):
    codes: Counter[int | None]
    messages: Counter[str]
    levels: list[float]
    hours: float = 0


def ended_lives(history: Path, since: float) -> Iterator[Life]:
    """From the routed copies, since a machine's source job is in the history too."""
    seen = set[bytes | None]()
    for file in history_files(history):
        for piece in file.pieces(0) if isinstance(file, HistoryFile) and file.written >= since else ():
            if piece.fault or is_routed_source(piece.text):
                continue
            ad = Ad(piece.text)
            try:
                if (ended := ad.number(_END)) < since or not (started := ad.number(_START)):
                    continue
                if ad.raw(_SOURCE) and (name := ad.text(_TYPE)) and (job := ad.raw(_ID)) not in seen:
                    seen.add(job)
                    # The second is slow to evaluate, and falls back on the exit code.
                    code = int(ad.number(_CODE) or ad.number(_ANY_CODE))
                    yield Life(name, started, ended, ad.number(_CPUS) or 1, code, ad.text(_MESSAGE))
            except BadAd:
                continue  # Accounting sets it aside, with the cause.


@functools.lru_cache(maxsize=4096)
def _message(code: int, text: str) -> str:
    return str(outcome_of(code, text))


def render_report(lives: Iterable[Life], since: float, until: float) -> str:
    width = (until - since) / _BINS
    types = defaultdict[str, _Summary](lambda: _Summary(Counter(), Counter(), [0] * (_BINS + 2)))
    for life in lives:
        summary = types[life.machinetype]
        began, ended = min(until, max(since, life.started)), min(until, max(since, life.ended))
        summary.hours += (ended - began) * life.processors / 3600
        summary.codes[life.code and life.code // 100] += 1
        if life.code:
            summary.messages[_message(life.code, life.message)] += 1
        for time, change in ((began, 1), (ended, -1)):
            index, fraction = divmod((time - since) / width, 1)  # So that short lives still show.
            summary.levels[int(index)] += change * (1 - fraction)
            summary.levels[int(index) + 1] += change * fraction
    running = {name: list(accumulate(types[name].levels))[:_BINS] for name in sorted(types)}
    times = [datetime.fromtimestamp(since + width * index, UTC) for index in range(_BINS)]
    plot = io.BytesIO()
    plot_machines(plot, {"Running machines": running}, times, "UTC", "svg")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("report.html.j2").render(
        types=dict(sorted(types.items())),
        since=times[0],
        until=datetime.fromtimestamp(until, UTC),
        plot="<svg" + plot.getvalue().decode().partition("<svg")[2],
    )
