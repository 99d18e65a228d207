"""A month's summary and sync records. Each replaces an earlier one with its key, so each key comes once."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct

from vacuum.accounting.records import Series, benchmark_lines, family, lines


class Total(Struct, frozen=True):
    """Of one series in one month."""

    series: Series
    jobs: int
    wall: int
    cpu: int
    earliest: int
    latest: int


def summary_records(kind: str, month: str, totals: Iterable[Total]) -> Iterator[str]:
    normalised = family(kind) == "normalised"
    groups: dict[tuple[str, str], list[Total]] = defaultdict(list)
    keys: dict[str, str] = {}
    for total in totals:
        series = total.series
        key = lines(
            Site=series.site_name,
            SubmitHost=series.submit_host,
            GlobalUserName=series.user,
            **series.vo_fields,
            **{"Infrastructure" if normalised else "InfrastructureType": series.infrastructure},
            Processors=series.processors,
            NodeCount=1,
        ) + ("" if normalised else benchmark_lines(series, kind))
        benchmark = series.benchmark if kind == "normalised-v0.4" else ""
        groups[_first_spelling(keys, key), benchmark].append(total)
    for (key, benchmark), group in groups.items():
        figures = {
            "NumberOfJobs": sum(total.jobs for total in group),
            "WallDuration": sum(total.wall for total in group),
            "CpuDuration": sum(total.cpu for total in group),
            "EarliestEndTime": min(total.earliest for total in group),
            "LatestEndTime": max(total.latest for total in group),
        }
        yield (
            key + _month_lines(month) + lines(**figures) + _normalised(group, benchmark) * normalised + "%%\n"
        )


def sync_records(month: str, totals: Iterable[Total]) -> Iterator[str]:
    counts = Counter[str]()
    keys: dict[str, str] = {}
    for total in totals:
        key = lines(Site=total.series.site_name, SubmitHost=total.series.submit_host)
        counts[_first_spelling(keys, key)] += total.jobs
    for key, jobs in counts.items():
        yield f"{key}{_month_lines(month)}NumberOfJobs: {jobs}\n%%\n"


def _first_spelling(seen: dict[str, str], key: str) -> str:
    """APEL's database ignores letter case, so two keys that differ only in that would replace each other."""
    return seen.setdefault(key.lower(), key)


def _normalised(group: list[Total], benchmark: str) -> str:
    wall = round(math.fsum(total.wall * total.series.weight for total in group))
    cpu = round(math.fsum(total.cpu * total.series.weight for total in group))
    spelling = f"{{{benchmark}: %d}}" if benchmark else "%d"
    return lines(NormalisedWallDuration=spelling % wall, NormalisedCpuDuration=spelling % cpu)


def _month_lines(month: str) -> str:
    year, number = map(int, month.split("-"))
    return lines(Month=number, Year=year)
