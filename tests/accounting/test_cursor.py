"""Nothing is lost and nothing is doubled, whatever happens to the files or to the program."""

import json
import os
import random
import shutil
import signal
import sqlite3
import sys
import traceback
from collections import Counter

import pytest

from tests.accounting.apel import Site
from tests.accounting.histories import MARCH, ad_text, copy, job_id, ordinary, source
from vacuum.accounting import collect, history, publish
from vacuum.accounting.health import read_health


def ids(records):
    return sorted(record["LocalJobId"] for record in records)


def ads_read(site):
    return json.loads(site.apel("--json").stdout)["ads_read"]


def test_only_new_ads_are_read_across_rotations(site):
    site.publish(copy(1), source(1))
    site.history.append(copy(2))
    site.history.rotate()
    site.history.append(copy(3))
    site.history.rotate()
    site.history.path.unlink()
    assert [ads_read(site), ads_read(site)] == [2, 0]
    assert ids(site.publish()) == [job_id(n) for n in (1, 2, 3)]


@pytest.mark.parametrize("cut", [1, 2000, -90, -1])
def test_a_half_written_ad_waits_for_its_end(site, cut):
    entry = site.history.entry(copy(1))
    site.history.write(entry[:cut])
    assert site.publish() == []
    site.history.write(entry[cut:])
    assert ids(site.publish()) == [job_id(1)]


def test_the_stump_of_an_ad_does_not_mix_with_the_next(site):
    site.history.append(copy(1))
    site.history.write(ad_text(source(1, wall=5))[:-9])
    site.history.append(copy(2))
    site.history.write(ad_text(copy(3))[:4096])
    site.history.rotate()
    assert site.apel().stderr.count("it was cut short") == 2
    assert [record["WallDuration"] for record in site.publish(copy(3))] == [600] * 3
    assert read_health(site.state).set_aside == 1  # The source's. The other job came again, whole.


def test_history_that_is_restored_from_a_copy_is_neither_a_gap_nor_read_again(site):
    site.history.append(copy(1))
    rotated = site.history.rotate()
    site.publish(copy(2))
    for path in (rotated, site.history.path):
        shutil.copy(path, path.with_name("copy")).replace(path)
    site.history.append(copy(3))
    assert ads_read(site) == 1


def test_a_rotation_in_the_middle_of_a_run_loses_nothing(site, monkeypatch):
    def rotate_then_list(live, list_them=history.rotations):
        site.history.append(copy(2))
        site.history.rotate()
        site.history.append(copy(3))
        return list_them(live)

    site.publish(copy(1))
    with monkeypatch.context() as patch:
        patch.setattr(history, "rotations", rotate_then_list)
        site.apel()
    assert ids(site.publish()) == [job_id(n) for n in (1, 2, 3)]


@pytest.mark.parametrize("lose", [lambda h: h.rotate().unlink(), lambda h: h.path.write_bytes(b"")])
def test_a_gap_fails_every_run_until_it_is_acknowledged(site, lose):
    site.publish(copy(1))
    site.history.append(copy(2))
    lose(site.history)
    site.history.append(copy(3), copy(4))
    for command in ((), (), ("check",)):
        message = site.apel(*command, status=1).stderr
        assert "GAP IN THE HISTORY" in message
        assert "after 2026-03-02 00:00:00 UTC" in message
    assert read_health(site.state).gaps == 1
    site.apel("check", "--acknowledge")
    assert ids(site.publish()) == [job_id(n) for n in (1, 3, 4)]


def test_a_per_job_directory_is_read_once_and_left_alone(site, tmp_path):
    (directory := tmp_path / "per-job").mkdir()
    files = {
        "history.1.0": copy(1),
        "history.2.0": copy(2),
        "history.9.0": source(2),
        ".history.3.0.tmp": copy(3),
    }
    for name, ad in files.items():
        (directory / name).write_bytes(ad_text(ad))
    site.history.append(copy(1))
    reports = [json.loads(site.apel("--per-job-dir", directory, "--json").stdout) for _ in range(2)]
    assert [report["ads_read"] for report in reports] == [4, 0]
    assert ids(site.server.receive(site.spool).received["jobs"]) == [job_id(1), job_id(2)]
    assert {path.name for path in directory.iterdir()} == files.keys()


def test_a_spool_that_cannot_be_written_loses_nothing(site):
    site.history.append(copy(1))
    site.spool.symlink_to(site.config / "nowhere")
    assert str(site.spool) in site.apel(status=1).stderr
    site.spool.unlink()
    assert ids(site.publish()) == [job_id(1)]


def test_a_ledger_of_a_later_format_or_a_damaged_one_is_refused_and_kept(site):
    site.publish(copy(1))
    ledger = site.state / "ledger.sqlite"
    db = sqlite3.connect(ledger)
    db.execute("PRAGMA user_version = 2")
    db.close()
    assert "has format 2, and this release reads format 1" in site.apel(status=1).stderr
    ledger.write_text("damaged" * 99)
    assert "file is not a database" in site.apel(status=1).stderr
    assert ledger.read_text() == "damaged" * 99


def run_and_kill(site, step):
    """SIGKILL a run as it returns from its step-th call that touches a file. True if it got that far."""
    if not (pid := os.fork()):
        steps = iter(range(step))

        def count(frame, event, function):
            names = ("execute", "executemany", "commit", "link", "unlink", "replace", "fsync", "mkdir")
            is_step = event == "c_return" and function.__name__ in names
            if is_step and not isinstance(function.__self__, str | bytes) and next(steps, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(count)
            site.apel()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def random_ads(rng):
    """The ads in the order in which they leave the queue, and each machine's wall time and month."""
    ads, machines = [], {}
    for number in range(1, rng.randint(10, 25)):
        times = {
            "end": MARCH + rng.randint(-9000, 9000),
            "wall": rng.randint(1, 999),
            "cpu": rng.randint(0, 999),
        }
        node = f'"slot1@node{rng.randint(1, 3)}"'
        ads += [copy(number, LastRemoteHost=node, **times)] * rng.choice([1, 1, 2])
        ads += rng.choice([[source(number, **times)], [source(number, wall=0, RoutedToJobId=None)], []])
        ads += [ordinary(number + 100), copy(number + 200, JobStartDate=None)][: rng.randint(0, 2)]
        machines[job_id(number)] = times["wall"], 3 if times["end"] >= MARCH else 2
    rng.shuffle(ads)
    return ads, machines


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(12))
def test_the_distinct_records_do_not_depend_on_rotations_or_kills(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    ads, machines = random_ads(rng)
    kind = ("jobs-v0.3", "summaries-v0.4", "cloud-v0.4", "normalised-v0.4")[seed % 4]
    table = kind.partition("-")[0]
    (tmp_path / "calm").mkdir()
    calm, site = Site(tmp_path / "calm", apel_records=kind), Site(tmp_path, apel_records=kind)
    expected = calm.publish(*ads, table=table)

    monkeypatch.setattr(history, "_CHUNK_BYTES", rng.choice([97, 4096, 50_000]))
    monkeypatch.setattr(collect, "_ROWS_PER_COMMIT", rng.randint(1, 3))
    monkeypatch.setattr(publish, "_BATCH", rng.randint(1, 3))
    kills, read = 0, []
    for ad in ads:
        if rng.random() < 0.2:
            site.history.rotate()
        entry = site.history.entry(ad)
        cut = rng.randrange(len(entry))
        site.history.write(entry[:cut])
        if rng.random() < 0.4:
            if was_killed := run_and_kill(site, rng.randrange(90)):
                kills += 1
            while read and (rng.random() < 0.5):
                read.pop(0).unlink()
            if not was_killed:
                read = history.rotations(site.history.path)[:-2]
            site.server.receive(site.spool)
        site.history.write(entry[cut:])

    assert kills
    assert site.publish(table=table) == expected
    assert site.server.rows("sync") == calm.server.rows("sync")
    assert sum(row["WallDuration"] for row in expected) == sum(wall for wall, _ in machines.values())
    if table in ("jobs", "cloud"):
        assert all(record in expected for record in site.server.received[table])
        assert len(expected) == len(machines)
    if table != "cloud":
        synced = Counter(row["Month"] for row in site.server.rows("sync") for _ in range(row["NumberOfJobs"]))
        assert synced == Counter(month for _, month in machines.values())
    site.apel("check")
