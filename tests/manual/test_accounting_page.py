"""The accounting page's commands, with the ledger and the queue in their default places."""

import re
import shutil

import pytest

from tests.accounting.apel import Server
from tests.accounting.histories import MARCH, History, ad_text, copy, job_id, ordinary
from tests.support import manual
from tests.support.pool import section
from vacuum import site


@pytest.fixture
def history(public_path, config, monkeypatch):
    config.write_text(section("settings", gocdb_sitename="EXAMPLE-SITE"))
    shutil.rmtree(site.APEL_DIR, ignore_errors=True)
    site.APEL_DIR.mkdir(parents=True)
    shutil.chown(site.APEL_DIR, "vacuum", "vacuum")
    history = History(public_path / "history")
    history.append(copy(1, wall=7200))
    monkeypatch.setenv("_condor_HISTORY", str(history.path))
    monkeypatch.chdir(public_path)
    yield history
    shutil.rmtree(site.APEL_DIR)


def account(**options):
    return manual.run("accounting", "vacuum apel", **options)


def sent(field="LocalJobId", spool=site.APEL_DIR / "outgoing"):
    """Of the job records that have been queued since the last call."""
    records = Server().receive(spool).received["jobs"] if spool.exists() else []
    return [record[field] for record in records]


def test_a_dry_run_prints_what_a_run_then_queues(history):
    assert f"LocalJobId: {job_id(1)}\n" in manual.run("accounting", "vacuum apel --dry-run").stdout
    assert list(site.APEL_DIR.iterdir()) == []
    account()
    assert {path.owner() for path in site.APEL_DIR.rglob("*")} == {"vacuum"}
    assert sent() == [job_id(1)]


def test_a_run_in_other_places_reads_the_rotations_there(history, public_path):
    other = History(public_path / "other")
    other.append(copy(2))
    other.rotate()
    other.append(copy(3))
    manual.run("accounting", "vacuum apel --history", {"FILE": other.path, "DIR": ["spool", "state"]})
    assert sent(spool=public_path / "spool") == [job_id(2), job_id(3)]
    assert (public_path / "state/ledger.sqlite").exists()
    assert list(site.APEL_DIR.iterdir()) == []


def test_a_per_job_directory_is_read_and_left_alone(history, public_path):
    (file := public_path / "per-job/history.2.0").parent.mkdir()
    file.write_bytes(ad_text(copy(2)))
    manual.run("accounting", "vacuum apel --per-job-dir", {"DIR": file.parent})
    assert (sent(), file.exists()) == ([job_id(2)], True)


def test_a_rescan_finds_the_older_ordinary_jobs(history, config):
    history.append(ordinary(2))
    account()
    assert sent() == [job_id(1)]
    config.write_text(section("settings", gocdb_sitename="EXAMPLE-SITE", apel_ordinary_jobs="true"))
    manual.run("accounting", "vacuum apel --rescan")
    assert sent() == [job_id(2)]


def test_work_under_a_mistyped_name_goes_again(history, config):
    account()
    assert sent("Site") == ["EXAMPLE-SITE"]
    config.write_text(section("settings", gocdb_sitename="RIGHT-SITE"))
    manual.run("accounting", "vacuum apel --wrong-site", {"NAME": "EXAMPLE-SITE"})
    assert sent("Site") == ["RIGHT-SITE"]


def test_republishing_sends_those_days_again(history):
    april = MARCH + 31 * 86400
    history.append(copy(2, MARCH - 1), copy(3, april - 1), copy(4, april))
    account()
    assert len(sent()) == 4
    manual.run("accounting", "vacuum apel republish")
    assert sorted(sent()) == [job_id(1), job_id(3)]


def test_usage_and_the_check_count_the_jobs(history):
    account()
    history.append(copy(2))
    assert "\n 2026-03 atlas 1 2" in squeezed(manual.run("accounting", "vacuum apel usage").stdout)
    checked = squeezed(manual.run("accounting", "vacuum apel check").stdout)
    assert "month history ledger waiting spooled synced \n 2026-03 2 2 1 1 1" in checked


def squeezed(table):
    return re.sub(" +", " ", table)


def test_a_gap_fails_runs_until_it_is_acknowledged(history):
    account()
    history.append(copy(2))
    history.rotate().unlink()
    history.append(copy(3))
    failed = account(check=False)
    assert (failed.returncode, "GAP IN THE HISTORY" in failed.stderr) == (1, True)
    manual.run("accounting", "vacuum apel check --acknowledge")
    assert account().stderr == ""
