"""Check that the history, the ledger, the spool and the sync records tell the same story."""

import contextlib
from collections.abc import Callable, Iterator

from msgspec import Struct

from vacuum.accounting.ads import BadAd
from vacuum.accounting.collect import GAP, SET_ASIDE, job_file_piece, job_files
from vacuum.accounting.history import HistoryFile, Piece, history_files
from vacuum.accounting.jobs import Policy, account
from vacuum.accounting.ledger import MONTH, Ledger, open_ledger
from vacuum.accounting.run import Places, collect
from vacuum.accounting.spool import altered, unsent


class MonthCounts(Struct, frozen=True):
    """Numbers of jobs. The history's is lower than the ledger's once files have been rotated away."""

    month: str
    history: int
    ledger: int
    waiting: int
    spooled: int
    synced: int


class Audit(Struct, frozen=True):
    months: list[MonthCounts]
    unsent_messages: int
    faults: list[str]


def audit(places: Places, policy: Policy, progress: Callable[[str], None]) -> Audit:
    """Changes nothing."""
    with open_ledger(places.state_dir, is_dry=True, must_exist=True) as ledger:
        db = ledger.db
        db.execute("CREATE TEMP TABLE seen (id TEXT PRIMARY KEY, end, wall, cpu) WITHOUT ROWID")
        db.executemany("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)", _jobs(places, policy, progress))
        collect(ledger, places, policy, progress)  # What is merely new counts as waiting.
        months, faults = _compare(ledger)
        faults += [f"{path} has been changed since it was written" for path in altered(ledger)]
        return Audit(
            months, len(unsent(ledger)), faults + ledger.incidents(GAP) + ledger.incidents(SET_ASIDE)
        )


def acknowledge(places: Places) -> None:
    """Stop reporting the gaps and set-aside ads that are known so far."""
    with open_ledger(places.state_dir, must_exist=True) as ledger:
        ledger.db.execute("UPDATE incidents SET is_open = 0")
        ledger.commit()


def _compare(ledger: Ledger) -> tuple[list[MonthCounts], list[str]]:
    def by_month(query: str) -> dict[str, tuple[int, ...]]:
        return {month: tuple(figures) for month, *figures in ledger.db.execute(f"{query} GROUP BY month")}

    same = "SELECT 1 FROM jobs WHERE jobs.id = seen.id AND (jobs.wall, jobs.cpu) = (seen.wall, seen.cpu)"
    history = by_month(f"SELECT {MONTH} AS month, count(*), sum(NOT EXISTS ({same})) FROM seen")
    counts = by_month(
        f"SELECT {MONTH} AS month, count(*), sum(sent_as IS NULL), sum(sent_as IS 'grid') FROM jobs"
    )
    sums = by_month(
        f"SELECT {MONTH} AS month, count(*), sum(wall), sum(cpu) FROM jobs WHERE sent_as NOT NULL"
    )
    totals = by_month("SELECT month, sum(jobs), sum(wall), sum(cpu) FROM totals")
    syncs = by_month("SELECT month, synced FROM months")
    months, faults = [], []
    for month in sorted(history.keys() | counts.keys() | totals.keys()):
        seen, missing = history.get(month, (0, 0))
        jobs, waiting, grid = counts.get(month, (0, 0, 0))
        (synced,) = syncs.get(month, (0,))
        months.append(MonthCounts(month, seen, jobs, waiting, totals.get(month, (0,))[0], synced))
        if missing:
            faults.append(
                f"{month}: the ledger lacks or contradicts {missing:,} of the history's jobs; try --rescan"
            )
        if sums.get(month) != totals.get(month):
            faults.append(f"{month}: the ledger's jobs do not add up to the totals that were spooled")
        if synced != grid:
            faults.append(f"{month}: the sync records state {synced:,} jobs, but {grid:,} were spooled")
    return months, faults


def _jobs(places: Places, policy: Policy, progress: Callable[[str], None]) -> Iterator[tuple[object, ...]]:
    for count, piece in enumerate(_pieces(places)):
        if not count % 10_000:
            progress(f"checked {count:,} ads")
        with contextlib.suppress(BadAd):  # Reported when it was set aside.
            if not piece.fault and (accounted := account(piece.text, policy)):
                job = accounted[1]
                yield job.id, job.end, job.wall, job.cpu


def _pieces(places: Places) -> Iterator[Piece]:
    for file in history_files(places.history) if places.history else ():
        if isinstance(file, HistoryFile):
            yield from file.pieces(0)
    for path in job_files(places.per_job_dir) if places.per_job_dir else ():
        with contextlib.suppress(FileNotFoundError):
            yield job_file_piece(path)
