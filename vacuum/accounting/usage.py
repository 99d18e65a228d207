"""Usage per VO and month, whether it has been published yet or not."""

from collections import defaultdict

from msgspec import Struct

from vacuum.accounting.ledger import MONTH, Ledger
from vacuum.accounting.records import clean


class Usage(Struct, frozen=True):
    month: str
    vo: str
    jobs: int
    wall_hours: float
    core_hours: float
    cpu_hours: float
    normalised_core_hours: float
    """HEPscore23 and HS06 count one to one, as in APEL."""


def usage_table(ledger: Ledger) -> list[Usage]:
    query = f"""SELECT month, series, jobs, wall, cpu FROM totals UNION ALL
        SELECT {MONTH} AS month, series, count(*), sum(wall), sum(cpu)
        FROM jobs WHERE sent_as IS NULL GROUP BY month, series"""
    sums: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0] * 5)
    for month, number, jobs, wall, cpu in ledger.db.execute(query):
        series = ledger.series(number)
        cores = wall * series.processors
        row = sums[month, clean(series.vo_fields["VO"])]
        row[:] = map(sum, zip(row, (jobs, wall, cores, cpu, cores * series.weight), strict=True))
    return [
        Usage(month, vo, int(jobs), *(round(figure / 3600, 3) for figure in seconds))
        for (month, vo), (jobs, *seconds) in sorted(sums.items())
    ]
