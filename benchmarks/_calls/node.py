"""A node with 200 guest processes and 2,000 quarantined machines; a template of 20 kB; 100 outputs."""

import shutil
import statistics
import subprocess
import time
import uuid

import msgspec

from benchmarks._calls import timed, vacuum
from vacuum import site
from vacuum.config.load import load_config
from vacuum.machine.spec import SPEC_FILE
from vacuum.quarantine.entry import Entry, entries
from vacuum.templates.gather import gather

PROGRAMS = ("vacuum-prepare-hook", "vacuum-supervisor", "vacuum-exit-hook")


def calls(pool, directory, scale):
    script = f"cd $JOBOUTPUTS; touch $(seq {100 * scale}); say 100 Done\n"
    script += "# ##user_data_space##\n" * 1000 * scale
    pool.configure(pool.machinetype("a", script), path=directory / "vacuum.conf")
    config = load_config(directory / "vacuum.conf")
    spec, _ = gather(config.machinetype("a"), config.settings, directory / "cache")
    guests = [subprocess.Popen(["sleep", "600"], user="vacuum") for _ in range(200 * scale)]
    try:
        rounds = [_one_job(directory / f"job{number}", spec) for number in range(5)]
    finally:
        for guest in guests:
            guest.kill()
            guest.wait()
    yield from zip(PROGRAMS, map(statistics.median, zip(*rounds, strict=True)), strict=True)
    yield "vacuum-node-check", timed("vacuum-node-check", user="vacuum")
    yield "vacuum-node-check --last", timed("vacuum-node-check", "--last")

    record = entries(site.QUARANTINE_DIR)[0].record()
    for _ in range(2000 * scale):
        (entry := Entry(site.QUARANTINE_DIR / str(uuid.uuid4()))).path.mkdir()
        entry.save(msgspec.structs.replace(record, uuid=entry.path.name, ended=time.time(), size_bytes=1))
    subprocess.run(["chown", "-R", "vacuum", site.QUARANTINE_DIR], check=True)
    yield vacuum("quarantine list")
    yield vacuum("quarantine show", entry.path.name)
    yield vacuum("quarantine sweep")
    for entry in entries(site.QUARANTINE_DIR)[100 * scale :]:
        entry.update(keep_days=1e-9)
    subprocess.run(["chown", "-R", "vacuum", site.QUARANTINE_DIR], check=True)
    yield vacuum("quarantine sweep", note="when nearly all expire", runs=1)
    for entry in entries(site.QUARANTINE_DIR):
        shutil.rmtree(entry.path, ignore_errors=True)


def _one_job(job, spec):
    """In the order and with the files that the starter gives them."""
    job.mkdir()
    shutil.chown(job, "vacuum")
    (job / SPEC_FILE).write_bytes(msgspec.msgpack.encode(spec))
    (job / ".job.ad").write_text('GlobalJobId = "testbed#1.0#1"\n')
    (job / ".machine.ad").write_text("Cpus = 1\nMemory = 2048\nDisk = 1000000\n")
    seconds = [timed(program, user="vacuum", cwd=job, runs=1, check=False) for program in PROGRAMS]
    assert "Done" in (job / "outcome.json").read_text()
    return seconds
