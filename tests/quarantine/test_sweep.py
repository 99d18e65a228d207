import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.commands import run
from vacuum.outcome import Outcome
from vacuum.quarantine.entry import Entry, Record, entries
from vacuum.quarantine.sweep import sweep

DAY = 86400
NOW = time.time()


@pytest.fixture
def add(tmp_path):
    def add(days_ago=None, **fields):
        (entry := Entry(tmp_path / str(uuid.uuid4()))).joboutputs.mkdir(parents=True)
        names = dict.fromkeys(("uuid", "job_id", "machinetype", "template_hash", "image"), "x")
        began = NOW - (days_ago or 0) * DAY
        usual = {"machine_model": "process", "job_directory": "/gone", "keep_days": 3, "created": began}
        usual |= {"started": began, "ended": None if days_ago is None else began}
        entry.save(Record(**names | usual | fields))
        return entry

    return add


def left(directory, now=NOW):
    assert not [deed for deed in sweep(directory, now) if deed.fault]
    return {entry.path for entry in entries(directory)}


def test_each_entry_is_kept_for_its_types_time(add, tmp_path):
    kept = [add(2.9), add(9, keep_days=10), add(900, keep_days=0)]
    add(3.1)
    (tmp_path / "lost+found").mkdir()
    assert left(tmp_path) == {entry.path for entry in kept}
    assert (tmp_path / "lost+found").exists()


def test_the_oldest_go_when_it_is_full_but_one_huge_entry_takes_no_other_along(add, tmp_path):
    _, older, newer = (add(age, size_bytes=4 * 10**8) for age in (2, 1, 0.5))
    add(0.1, size_bytes=10**10, quarantine_gb=1)
    assert left(tmp_path) == {older.path, newer.path}


def test_a_base_image_counts_once_and_only_after_the_cache_has_let_it_go(add, tmp_path):
    (cached := tmp_path / "image").write_bytes(b"x" * 10**6)
    cached.chmod(0o400)
    expired, *holders = add(4), add(0.2, quarantine_gb=1), add(0.1, quarantine_gb=0.0015)
    for entry in (expired, *holders):
        entry.base.hardlink_to(cached)
    older = add(1, size_bytes=10**6)
    assert holders[0].own_bytes() < 10**5
    assert left(tmp_path) == {older.path, *(entry.path for entry in holders)}
    assert cached.stat().st_mode & 0o777 == 0o400
    cached.unlink()
    assert left(tmp_path) == {entry.path for entry in holders}


def test_two_sweeps_at_once_do_each_deed_once(add, tmp_path):
    for _ in range(600):
        add(4)
    with ThreadPoolExecutor() as threads:
        deeds = [
            deed for done in threads.map(list, [sweep(tmp_path, NOW) for _ in range(2)]) for deed in done
        ]
    assert [deed.fault for deed in deeds] == [None] * 600


def test_living_and_prepared_machines_are_left_alone(add, tmp_path):
    (running := add()).occupy()
    prepared = add(started=None)
    assert left(tmp_path, NOW + 100 * DAY) == {running.path, prepared.path}
    assert not running.record().ended
    assert not prepared.record().ended


def test_a_detached_guest_whose_job_is_gone_is_killed_but_a_reader_is_not(add, tmp_path):
    entry = add()
    (entry.joboutputs / "shutdown_message").write_text("200 Done")
    with entry.console.open("w") as writing, entry.console.open() as reading:
        guest = subprocess.Popen(["sleep", "600"], stdout=writing, start_new_session=True)
        reader = subprocess.Popen(["sleep", "600"], stdin=reading)
    try:
        assert left(tmp_path) == {entry.path}
        assert (guest.wait(10), reader.poll()) == (-9, None)
    finally:
        reader.kill()
        guest.kill()
    assert entry.record().outcome == Outcome(200, "Done")


def test_whatever_a_guest_left_is_deleted_and_no_link_is_followed(add, tmp_path):
    entry = add(4)
    (outside := tmp_path / "outside").mkdir(mode=0o500)
    (entry.joboutputs / "link").symlink_to(outside)
    deep = "import os\nfor _ in range(3000): os.mkdir('deep'); os.chdir('deep')\nos.chmod('.', 0)"
    subprocess.run([sys.executable, "-c", deep], cwd=entry.joboutputs, check=True)
    assert left(tmp_path) == set()
    assert outside.stat().st_mode & 0o777 == 0o500


def test_an_entry_with_a_damaged_record_is_kept_for_three_days(add, tmp_path):
    (add(0).path / "record.json").write_text("{")
    (entry,) = entries(tmp_path)
    os.utime(entry.path, (0, NOW - DAY))
    assert left(tmp_path) == {entry.path}
    assert left(tmp_path, NOW + 3 * DAY) == set()


def test_a_machine_that_filled_the_disk_does_not_block_the_node_for_good(add, tmp_path):
    run("mount", "-t", "tmpfs", "-o", "size=256k", "small", tmp_path)
    try:
        entry = add()
        with pytest.raises(OSError, match="No space"):
            entry.console.write_bytes(bytes(2**20))
        assert left(tmp_path) == set()
    finally:
        run("umount", tmp_path)
