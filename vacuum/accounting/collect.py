"""Bring the ledger up to date with the history."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import astuple, replace

from vacuum.accounting.ads import Ad, BadAd
from vacuum.accounting.history import (
    MAX_AD_BYTES,
    TOO_LARGE,
    Cursor,
    HistoryFile,
    Piece,
    history_files,
    take_cursor,
)
from vacuum.accounting.jobs import GLOBAL_JOB_ID, Policy, account
from vacuum.accounting.ledger import Ledger
from vacuum.errors import VacuumError
from vacuum.files import write_atomically

GAP, SET_ASIDE = "gap", "set-aside"
_ROWS_PER_COMMIT = 5000


class Collector:
    """Reading an ad again does no harm, so every doubt about a cursor is settled by reading."""

    def __init__(self, ledger: Ledger, policy: Policy, progress: Callable[[str], None]) -> None:
        self._ledger, self._policy, self._progress = ledger, policy, progress
        self._rows: list[tuple[object, ...]] = []
        self.ads = self.added = 0
        self.warnings: list[str] = []

    def read_history(self, live: Path, *, rescan: bool = False) -> None:
        history = str(live.absolute())
        query = "SELECT name, inode, offset, seal FROM cursors WHERE history = ? ORDER BY name = '', name"
        unclaimed = [Cursor(*row) for row in self._ledger.db.execute(query, (history,))]
        newest = unclaimed[-1] if unclaimed else None
        for file in history_files(live):
            if isinstance(file, Path):
                if all(cursor.name != file.name for cursor in unclaimed):
                    self._gap(f"{file} was deleted just before it could be read")
                continue
            cursor = take_cursor(file, unclaimed)
            if not cursor and newest in unclaimed and not _is_anywhere(newest, live):
                # Noted before a newer cursor is saved, which would hide the gap from a run after a crash.
                self._lost(history, newest)
                unclaimed.remove(newest)
            self._read_file(history, file, cursor, rescan)
        for cursor in unclaimed:
            if cursor is newest:
                self._lost(history, cursor)
            self._move(history, cursor, None)
        self._save()

    def read_job_files(self, directory: Path, *, rescan: bool = False) -> None:
        """The files of a PER_JOB_HISTORY_DIR, which are left for the site's other consumer to delete."""
        db = self._ledger.db
        db.execute("CREATE TEMP TABLE IF NOT EXISTS present (name TEXT PRIMARY KEY) WITHOUT ROWID")
        for path in job_files(directory):
            with contextlib.suppress(FileNotFoundError):
                status = path.stat()
                name = (f"{path.name} {status.st_mtime_ns} {status.st_size}",)
                db.execute("INSERT OR IGNORE INTO present VALUES (?)", name)
                if rescan or not db.execute("SELECT 1 FROM job_files WHERE name = ?", name).fetchone():
                    self._take(job_file_piece(path), path)
                    db.execute("INSERT OR IGNORE INTO job_files VALUES (?)", name)
            if len(self._rows) >= _ROWS_PER_COMMIT:
                self._save()
        db.execute("DELETE FROM job_files WHERE name NOT IN present")
        self._save()

    def _read_file(self, history: str, file: HistoryFile, cursor: Cursor | None, rescan: bool) -> None:
        offset = cursor.offset if cursor and not rescan else 0
        for piece in file.pieces(offset):
            self._take(piece, file.path)
            offset = piece.end or offset
            if len(self._rows) >= _ROWS_PER_COMMIT:
                cursor = self._move(history, cursor, file.cursor_at(offset))
                self._save()
        if cursor and cursor.offset == offset:
            self._move(history, cursor, replace(cursor, name=file.cursor_name, inode=file.inode))
        elif offset:
            self._move(history, cursor, file.cursor_at(offset))
        elif file.size:
            self.warnings.append(f"{file.path} has no complete ad; in a history file, `***` lines end them")

    def _take(self, piece: Piece, path: Path) -> None:
        self.ads += 1
        try:
            if piece.fault:
                raise BadAd(piece.fault)
            if accounted := account(piece.text, self._policy):
                self._rows.append((self._ledger.series_number(accounted[0]), *astuple(accounted[1])))
        except BadAd as error:
            self._set_aside(piece, path, str(error))

    def _set_aside(self, piece: Piece, path: Path, cause: str) -> None:
        key, job = hashlib.sha256(piece.text).hexdigest()[:16], ""
        with contextlib.suppress(BadAd):
            job = Ad(piece.text).text(GLOBAL_JOB_ID)
        # Named as in a per-job directory, so that a mended one can be read with --per-job-dir.
        copy = self._ledger.directory / SET_ASIDE / f"history.{key}"
        cause = f"the ad at byte {piece.start} of {path.name} is set aside as {copy}: {cause}"
        if self._ledger.note(SET_ASIDE, key, cause, job) and not self._ledger.is_dry:
            copy.parent.mkdir(exist_ok=True)
            write_atomically(copy, f"# {cause}".encode() + piece.text, durable=True)

    def _lost(self, history: str, cursor: Cursor) -> None:
        (end,) = self._ledger.db.execute("SELECT max(end) FROM jobs").fetchone()
        since = time.strftime(" after %F %T UTC", time.gmtime(end)) if end else ""
        self._gap(
            f"{history} was rotated away or replaced before it was read to its end, at byte {cursor.offset}",
            since,
        )
        self._move(history, cursor, None)

    def _gap(self, cause: str, since: str = "") -> None:
        cause = f"GAP IN THE HISTORY: {cause}; jobs that ended{since} may be missing"
        self._ledger.note(GAP, cause, cause)

    def _move(self, history: str, old: Cursor | None, new: Cursor | None) -> Cursor | None:
        if old != new:
            if old:
                delete = "DELETE FROM cursors WHERE (history, name, inode, offset, seal) = (?, ?, ?, ?, ?)"
                self._ledger.db.execute(delete, (history, *astuple(old)))
            if new:
                self._ledger.db.execute(
                    "INSERT INTO cursors VALUES (?, ?, ?, ?, ?)", (history, *astuple(new))
                )
        return new

    def _save(self) -> None:
        if self._rows:
            self.added += self._ledger.add(self._rows)
            self._rows.clear()
        self._ledger.commit()
        self._progress(f"read {self.ads:,} ads")


def job_files(directory: Path) -> Iterator[Path]:
    if not directory.is_dir():
        raise VacuumError(f"{directory} is not a directory")
    return (path for path in directory.iterdir() if path.name.startswith("history.") and path.is_file())


def job_file_piece(path: Path) -> Piece:
    with path.open("rb") as stream:
        text = stream.read(min(path.stat().st_size, MAX_AD_BYTES) + 1)
    fault = TOO_LARGE if len(text) > MAX_AD_BYTES else ""
    return Piece(b"\n" + text + b"\n", 0, None, fault)


def _is_anywhere(cursor: Cursor, live: Path) -> bool:
    return any(isinstance(file, HistoryFile) and take_cursor(file, [cursor]) for file in history_files(live))
