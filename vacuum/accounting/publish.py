"""Turn the ledger's jobs into messages.

A message is written before the ledger says so. After a crash it is written again with the same records,
and APEL replaces each with itself.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

from vacuum.accounting.jobs import site_score
from vacuum.accounting.ledger import JOB_COLUMNS, MONTH, Ledger
from vacuum.accounting.records import SYNC, Job, family, formatter, messages
from vacuum.accounting.summaries import summary_records, sync_records
from vacuum.config.schema import Settings

_BATCH = 5000
# APEL refuses a summary for a month that has not begun. The + keeps SQLite from starting with the series.
_READY = """sent_as IS NULL AND end < :next_month AND +series IN (
    SELECT series FROM series
    WHERE (site != '' OR :guess) AND score > 0 AND (machinetype != '' OR :as = 'grid'))"""


def complete_series(ledger: Ledger, settings: Settings, wrong_site: str | None) -> None:
    """Fill in what the config gave too late. The rest stays, as work under a new key counts twice."""
    db = ledger.db
    misnamed = "SELECT series FROM series WHERE site IN ('', :wrong) AND site != :site"
    names = {"site": settings.gocdb_sitename, "wrong": wrong_site}
    if db.execute(misnamed, names).fetchone():
        # What was published under a guessed or wrong name was credited to no site, so it goes again.
        db.execute(f"UPDATE jobs SET sent_as = NULL WHERE series IN ({misnamed})", names)
        db.execute(f"DELETE FROM totals WHERE series IN ({misnamed})", names)
        db.execute(f"UPDATE series SET site = :site WHERE series IN ({misnamed})", names)
    for (scaling,) in db.execute("SELECT DISTINCT scaling FROM series WHERE score = 0").fetchall():
        benchmark, score = site_score(settings, scaling)
        if score:
            update = "UPDATE series SET benchmark = ?, score = ? WHERE score = 0 AND scaling = ?"
            db.execute(update, (benchmark, score, scaling))
    ledger.forget_series()
    ledger.commit()


class Publisher:
    def __init__(
        self, ledger: Ledger, kind: str, send: Callable[[str], object], progress: Callable[[str], None]
    ) -> None:
        self._ledger, self._kind, self._send, self._progress = ledger, kind, send, progress
        self._as = "cloud" if family(kind) == "cloud" else "grid"
        self.jobs = self.messages = 0

    def publish(self, *, guess_site: bool) -> None:
        """The jobs that wait and can be published, and then the totals of their months."""
        db = self._ledger.db
        today = datetime.fromtimestamp(time.time(), UTC)
        next_month = datetime(today.year + today.month // 12, today.month % 12 + 1, 1, tzinfo=UTC)
        batch = f"{_READY} AND number > :after AND number <= :last"
        values: dict[str, Any] = {
            "as": self._as,
            "guess": guess_site,
            "next_month": next_month.timestamp(),
            "after": 0,
        }
        while last := self._send_batch(_READY, values):
            values["last"] = last
            db.execute(
                f"""INSERT INTO totals
                SELECT {MONTH} AS month, :as, series, count(*), sum(wall), sum(cpu), min(end), max(end)
                FROM jobs WHERE {batch} GROUP BY series, month
                ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs, wall = wall + excluded.wall,
                    cpu = cpu + excluded.cpu, earliest = min(earliest, excluded.earliest),
                    latest = max(latest, excluded.latest)""",
                values,
            )
            db.execute(f"UPDATE jobs SET sent_as = :as WHERE {batch}", values)
            self._ledger.commit()
            values["after"] = last
        self._send_stale_months()

    def republish(self, start: int, end: int) -> None:
        """The published jobs that ended from `start` to before `end`, and their whole months' totals."""
        values = {"as": self._as, "start": start, "end": end, "after": 0}
        while last := self._send_batch("sent_as = :as AND end >= :start AND end < :end", values):
            values["after"] = last
        self._send_stale_months()

    def _send_batch(self, condition: str, values: dict[str, Any]) -> int | None:
        """Gives the number of the batch's last job."""
        query = f"""SELECT number, {MONTH}, series, {JOB_COLUMNS} FROM jobs
            WHERE {condition} AND number > :after ORDER BY number LIMIT {_BATCH}"""
        rows = self._ledger.db.execute(query, values).fetchall()
        kinds = {month: self._open_month(month) for month in {row[1] for row in rows}}
        records = defaultdict(list)
        series = self._ledger.series
        for row in rows:
            if (kind := kinds[row[1]]) is not None:
                records[kind].append(formatter(series(row[2]), kind)(Job(*row[3:])))
        for kind, batch in records.items():
            self._write(kind, batch)
        self.jobs += len(rows)
        self._progress(f"published {self.jobs:,} jobs")
        return int(rows[-1][0]) if rows else None

    def _open_month(self, month: str) -> str | None:
        """Mark the month's totals as due. Gives the kind of its jobs' own records, if they have any."""
        if self._as == "cloud":
            return self._kind
        # A month keeps the kind that it began with. APEL would add two kinds up, or lose one to the other.
        insert = """INSERT INTO months (month, kind, is_stale) VALUES (?, ?, 1)
            ON CONFLICT DO UPDATE SET is_stale = 1 RETURNING kind"""
        ((kind,),) = self._ledger.db.execute(insert, (month, self._kind)).fetchall()
        self._ledger.commit()
        if family(kind) != "jobs":
            return None
        return self._kind if family(self._kind) == "jobs" else str(kind)

    def _send_stale_months(self) -> None:
        if self._as == "grid":
            db = self._ledger.db
            for month, kind in db.execute("SELECT month, kind FROM months WHERE is_stale").fetchall():
                totals = self._ledger.totals(month)
                if family(kind) != "jobs":
                    self._write(kind, summary_records(kind, month, totals))
                self._write(SYNC, sync_records(month, totals))
                jobs = sum(total.jobs for total in totals)
                db.execute("UPDATE months SET is_stale = 0, synced = ? WHERE month = ?", (jobs, month))
        self._ledger.commit()

    def _write(self, kind: str, records: Iterable[str]) -> None:
        for message in messages(kind, records):
            self._send(message)
            self.messages += 1
