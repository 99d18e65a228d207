"""A history of 20,000 machines on 500 nodes."""

import shutil

from benchmarks._calls import vacuum
from benchmarks._history import write_history


def calls(pool, directory, scale):
    history, state, config = directory / "spool/history", directory / "state", directory / "vacuum.conf"
    write_history(history, 40_000 * scale, rotate_at=20 * 2**20)
    config.write_text("[settings]\ngocdb_sitename = EXAMPLE-SITE\n")
    places = ("--config", config, "--history", history, "--state-dir", state)
    yield vacuum("apel --dry-run", *places)
    yield vacuum("apel", *places, before=lambda: shutil.rmtree(state, ignore_errors=True))
    yield vacuum("apel", *places, note="with nothing new")
    for words in ("apel check", "apel usage", "apel republish --from 2026-01-01"):
        yield vacuum(words, *places)
    yield vacuum("report", "--history", history, "--days", 3000, "-o", directory / "report.html")
    shutil.rmtree(directory)
