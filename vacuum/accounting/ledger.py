"""The SQLite file that has every accounted job. Jobs and the cursor that passed them are saved together."""

import contextlib
import fcntl
import functools
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import astuple

from vacuum.accounting.records import Job, Series
from vacuum.accounting.summaries import Total
from vacuum.errors import VacuumError

FORMAT = 1
LEDGER_FILE = "ledger.sqlite"
JOB_COLUMNS = ", ".join(Job.__struct_fields__)
MONTH = "strftime('%Y-%m', end, 'unixepoch')"

_SERIES_COLUMNS = ", ".join(Series.__struct_fields__)
_SCHEMA = f"""
BEGIN;
CREATE TABLE series (series INTEGER PRIMARY KEY, {_SERIES_COLUMNS});
CREATE INDEX series_by_value ON series ({_SERIES_COLUMNS});
-- `sent_as` is NULL until the job is published, and then 'grid' or 'cloud'.
CREATE TABLE jobs (number INTEGER PRIMARY KEY, series INTEGER, sent_as TEXT, {JOB_COLUMNS}, UNIQUE (id));
CREATE INDEX waiting ON jobs (number) WHERE sent_as IS NULL;
CREATE TABLE totals (
    month TEXT, sent_as TEXT, series INTEGER, jobs, wall, cpu, earliest, latest,
    PRIMARY KEY (month, sent_as, series)
) WITHOUT ROWID;
-- `synced` is the number of jobs that the month's latest sync records state.
CREATE TABLE months (month TEXT PRIMARY KEY, kind TEXT, is_stale INTEGER, synced INTEGER DEFAULT 0);
CREATE TABLE cursors (history TEXT, name TEXT, inode INTEGER, offset INTEGER, seal BLOB);
CREATE TABLE job_files (name TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE spooled (path TEXT PRIMARY KEY, time INTEGER, digest BLOB);
CREATE TABLE incidents (key TEXT PRIMARY KEY, kind TEXT, time INTEGER, job TEXT, cause TEXT, is_open INTEGER);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Ledger:
    """In a dry run, everything happens in one transaction that is never committed."""

    def __init__(self, db: sqlite3.Connection, directory: Path, *, is_dry: bool) -> None:
        self.db, self.directory, self.is_dry = db, directory, is_dry
        self.series = functools.lru_cache(maxsize=8192)(self._series)
        self.series_number = functools.lru_cache(maxsize=8192)(self._series_number)

    def commit(self) -> None:
        if not self.is_dry:
            self.db.commit()

    def add(self, jobs: Iterable[tuple[object, ...]]) -> int:
        """Takes each job after its series' number. The first ad of a job stands. Gives how many are new."""
        insert = f"INSERT OR IGNORE INTO jobs (series, {JOB_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        return self.db.executemany(insert, jobs).rowcount

    def totals(self, month: str) -> list[Total]:
        """Of the month's published jobs, except those that went as cloud records."""
        query = """SELECT series, jobs, wall, cpu, earliest, latest FROM totals
            WHERE month = ? AND sent_as = 'grid'"""
        rows = self.db.execute(query, (month,))
        return [Total(self.series(series), *figures) for series, *figures in rows]

    def note(self, kind: str, key: str, cause: str, job: str = "") -> bool:
        """Record a gap or an ad that was set aside. False if it is known already."""
        insert = "INSERT OR IGNORE INTO incidents VALUES (?, ?, ?, ?, ?, 1)"
        return bool(self.db.execute(insert, (key, kind, int(time.time()), job, cause)).rowcount)

    def incidents(self, kind: str) -> list[str]:
        """The causes of those that nobody has acknowledged, and that no later ad has made good."""
        query = """SELECT cause FROM incidents WHERE kind = ? AND is_open
            AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.id = incidents.job) ORDER BY time"""
        return [cause for (cause,) in self.db.execute(query, (kind,))]

    def forget_series(self) -> None:
        """After a change to the table."""
        self.series.cache_clear()
        self.series_number.cache_clear()

    def _series(self, number: int) -> Series:
        query = f"SELECT {_SERIES_COLUMNS} FROM series WHERE series = ?"
        return Series(*self.db.execute(query, (number,)).fetchone())

    def _series_number(self, series: Series) -> int:
        values = astuple(series)
        marks = ", ".join("?" * len(values))
        find = f"SELECT series FROM series WHERE ({_SERIES_COLUMNS}) = ({marks})"
        add = f"INSERT INTO series ({_SERIES_COLUMNS}) VALUES ({marks}) RETURNING series"
        return int(
            (self.db.execute(find, values).fetchall() or self.db.execute(add, values).fetchall())[0][0]
        )


@contextlib.contextmanager
def open_ledger(directory: Path, *, is_dry: bool = False, must_exist: bool = False) -> Iterator[Ledger]:
    """Waits for any other run to end. What has not been committed by the end is dropped."""
    path = directory / LEDGER_FILE
    if must_exist and not path.exists():
        raise VacuumError(f"there is no ledger in {directory}; run `vacuum apel` first, or give --state-dir")
    with contextlib.ExitStack() as stack:
        if not is_dry:
            directory.mkdir(parents=True, exist_ok=True)
        if is_kept := path.exists() or not is_dry:
            lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            stack.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            db = sqlite3.connect(path if is_kept else "", timeout=60)
            stack.callback(db.close)
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not version:
                db.executescript(_SCHEMA)
            elif version != FORMAT:
                raise VacuumError(f"{path} has format {version}, and this release reads format {FORMAT}")
            db.execute("PRAGMA cache_size = -8192")
            yield Ledger(db, directory, is_dry=is_dry)
        except sqlite3.DatabaseError as error:
            raise VacuumError(f"cannot use {path}: {error}") from error
