"""The commands around a run."""

import csv
import json
import shutil
import sqlite3
import subprocess
import time

import pytest

from tests.accounting.apel import Server, Site, parse
from tests.accounting.histories import MARCH, copy, job_id
from tests.support.commands import run, vacuum
from vacuum.accounting.health import read_health
from vacuum.accounting.ledger import open_ledger
from vacuum.install import DROP_INS


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_three_options_are_enough_where_the_ads_say_the_rest(site, monkeypatch):
    monkeypatch.setattr("vacuum.config.load.DEFAULT_PATHS", ())
    arguments = ["apel", "--history", site.history.path, "--spool", site.spool, "--state-dir", site.state]
    monkeypatch.setattr(site, "arguments", lambda: list(map(str, arguments)))
    site.history.append(copy(1))
    assert "gocdb_sitename is not set" in site.apel().stderr
    assert site.publish()[0]["Site"] == "example.org"


@pytest.mark.parametrize(("name", "arguments"), [("", []), ("TYPO", ["--wrong-site", "TYPO"])])
def test_work_that_went_under_a_guessed_or_wrong_site_name_goes_again(site, name, arguments):
    site.configure(gocdb_sitename=name, apel_records="summaries-v0.4")
    site.publish(copy(1))
    site.configure(apel_records="summaries-v0.4")
    site.history.append(copy(2))
    site.apel(*arguments)
    for table in ("summaries", "sync"):
        counts = {row["Site"]: row["NumberOfJobs"] for row in site.publish(table=table)}
        assert counts == {name or "example.org": 1, "EXAMPLE-SITE": 2}
    site.apel("check")


def test_runs_share_their_series_so_that_the_ledger_grows_only_by_jobs(site):
    site.configure(hs06_per_processor=9)
    for number in range(3):
        site.publish(copy(number, MachineAttrApelSpecs0=None))
    with open_ledger(site.state) as ledger:
        assert [total.jobs for total in ledger.totals("2026-03")] == [3]


def test_a_file_that_is_no_history_is_pointed_out(site):
    site.history.write(b"ClusterId = 1\n\nClusterId = 2\n")
    assert "has no complete ad" in site.apel().stderr


def test_a_dry_run_prints_the_messages_and_changes_nothing(site, tmp_path):
    for number in (1, 2):
        site.history.append(copy(number))
        before = contents(tmp_path)
        printed = site.apel("--dry-run").stdout.partition("APEL-sync")[0]
        assert contents(tmp_path) == before
        assert parse(printed.encode())[1] == site.publish()[-1:]


def test_republishing_takes_whole_utc_days_from_the_ledger(site):
    ends = (MARCH - 1, MARCH, MARCH + 2 * 86400 - 1, MARCH + 2 * 86400)
    records = site.publish(*(copy(number, end) for number, end in enumerate(ends)))
    site.history.path.unlink()
    site.apel("republish", "--from", "2026-03-01", "--to", "2026-03-02")
    again = Server().receive(site.spool)
    assert again.received["jobs"] == records[1:3]
    assert [(row["Month"], row["NumberOfJobs"]) for row in again.received["sync"]] == [(3, 3)]


def test_usage_as_json_csv_and_a_table(site):
    hour = {"wall": 3600, "cpu": 1800}
    site.publish(copy(1, **hour), copy(2, CpusProvisioned=8, **hour), copy(3, VacuumFQAN='"=[bold]1+1"'))
    assert json.loads(site.apel("usage", "--json").stdout)[1] == {
        "month": "2026-03",
        "vo": "atlas",
        "jobs": 2,
        "wall_hours": 2,
        "core_hours": 9,
        "cpu_hours": 1,
        "normalised_core_hours": 112.5,
    }
    rows = csv.DictReader(site.apel("usage", "--csv").stdout.splitlines())
    assert [(row["vo"], row["jobs"]) for row in rows] == [("'=[bold]1+1", "1"), ("atlas", "2")]
    assert "=[bold]1+1" in site.apel("usage").stdout


def test_the_check_counts_each_stage(site):
    site.history.append(copy(1), copy(2))
    site.apel()
    site.history.append(copy(3))
    assert json.loads(site.apel("check", "--json").stdout) == {
        "months": [{"month": "2026-03", "history": 3, "ledger": 3, "waiting": 1, "spooled": 2, "synced": 2}],
        "unsent_messages": 2,
        "faults": [],
    }


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ("DELETE FROM jobs WHERE number = 1", "the ledger lacks or contradicts 1 of the history's jobs"),
        ("UPDATE totals SET cpu = cpu + 1", "do not add up to the totals that were spooled"),
        ("UPDATE months SET synced = 3", "the sync records state 3 jobs, but 2 were spooled"),
        ("UPDATE spooled SET digest = ''", "has been changed since it was written"),
    ],
)
def test_the_check_finds_each_disagreement(site, damage, fault):
    site.history.append(copy(1), copy(2))
    site.apel()
    db = sqlite3.connect(site.state / "ledger.sqlite", autocommit=True)
    db.execute(damage)
    db.close()
    assert fault in site.apel("check", status=1).stderr


def test_the_lag_covers_stopped_runs_unsent_messages_and_waiting_jobs(site, monkeypatch):
    assert read_health(site.state) is None
    site.history.append(copy(1))
    site.apel()
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    assert read_health(site.state).lag_seconds == pytest.approx(7200, abs=100)
    site.publish()  # The messages were still there during that run.
    assert read_health(site.state).lag_seconds == pytest.approx(7200, abs=100)
    site.apel()
    assert read_health(site.state).lag_seconds == 0
    site.history.append(copy(2, end=MARCH, MachineAttrApelSpecs0=None))
    site.apel(status=1)
    assert read_health(site.state).lag_seconds == pytest.approx(later - MARCH)


def test_the_sender_is_called_until_it_has_emptied_the_spool(site, tmp_path):
    site.history.append(copy(1))
    site.configure(apel_send_command="sh -c 'echo certificate expired && exit 3'")
    assert "apel_send_command exited with 3: certificate expired" in site.apel(status=1).stderr
    site.configure(apel_send_command="/no/ssmsend")
    assert "No such file or directory: '/no/ssmsend'" in site.apel(status=1).stderr
    site.configure(apel_send_command=f"mv {site.spool} {tmp_path}/sent")
    site.apel()
    site.apel()  # With nothing to send, the command would fail.
    assert len(Server().receive(tmp_path / "sent").received["jobs"]) == 1


def test_runs_at_the_same_time_as_root_publish_once_and_leave_the_owners_files(public_path):
    site = Site(public_path)
    site.history.append(*map(copy, range(50)))
    for directory in (site.state, site.spool):
        directory.mkdir()
        directory.chmod(0o770)
        shutil.chown(directory, "vacuum", "vacuum")
    runs = [subprocess.Popen(["vacuum", *site.arguments()], cwd="/") for _ in range(3)]
    assert [process.wait() for process in runs] == [0, 0, 0]
    assert {path.owner() for path in public_path.glob("*/**/*")} == {"vacuum"}
    assert {path.stat().st_mode & 0o777 for path in site.spool.rglob("*")} == {0o770, 0o660}
    assert [r["LocalJobId"] for r in site.server.receive(site.spool).received["jobs"]] == list(
        map(job_id, range(50))
    )
    assert "atlas" in vacuum("apel", "usage", "--state-dir", site.state, user="vacuum").stdout


@pytest.mark.parametrize(
    ("settings", "arguments", "cause"),
    [
        ({}, ["--history", "/tmp/no-history"], "there is no history file /tmp/no-history"),
        ({}, ["--per-job-dir", "/no/directory"], "/no/directory is not a directory"),
        ({}, ["usage"], "there is no ledger in"),
        ({"gocdb_sitname": "X"}, [], "did you mean gocdb_sitename?"),
        ({"gocdb_sitename": "SITE  # checked"}, [], "a comment after a value starts with"),
        ({"apel_vos": "atlas"}, [], "a rule such as atlas*=atlas"),
        ({"apel_records": "cloud-v0.4", "apel_ordinary_jobs": True}, [], "cannot be combined"),
    ],
)
def test_bad_input_gets_a_one_line_cause(site, settings, arguments, cause):
    site.configure(**settings)
    (line,) = site.apel(*arguments, status=1).stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("before", "rotations"),
    [
        ("", 258),
        ("MAX_HISTORY_ROTATIONS = 900", 900),
        ("MAX_HISTORY_LOG = 10 * 1024 * 1024 * 1024\nROTATE_HISTORY_DAILY = true", 9),
    ],
)
def test_the_drop_in_keeps_a_busy_week_of_history_and_never_less_than_the_site_did(
    tmp_path, before, rotations
):
    (config := tmp_path / "condor_config").write_text(
        f"{before}\ninclude : {DROP_INS}/99-vacuum-apel-submit.conf\n"
    )
    value = run("env", f"CONDOR_CONFIG={config}", "condor_config_val", "MAX_HISTORY_ROTATIONS").stdout
    assert run("classad_eval", "-quiet", "", value).stdout.split() == [str(rotations)]
