"""A remote job's program: what the hooks and the supervisor do in this pool, then a report."""

import contextlib
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from vacuum.machine.blame import blame
from vacuum.machine.prepare import prepare
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import SPEC_FILE, Slot, Spec
from vacuum.machine.supervisor import Supervisor
from vacuum.outcome import Outcome
from vacuum.quarantine.close import close
from vacuum.targets.report import Report

CLEAN_UP_SECONDS = 60


def _run(sandbox: Sandbox, slot: Slot, job_end: float) -> Outcome:
    spec = msgspec.msgpack.decode(Path(SPEC_FILE).read_bytes(), type=Spec)
    Path(SPEC_FILE).unlink()
    machine = prepare(sandbox, spec, slot)
    # The batch system's limit has been running while the image was fetched.
    left = int(job_end - time.time()) - machine.machinetype.grace_seconds - CLEAN_UP_SECONDS
    lifetime = max(1, min(left, machine.machinetype.max_wallclock_seconds))
    machinetype = replace(machine.machinetype, max_wallclock_seconds=lifetime)
    return Supervisor(replace(machine, machinetype=machinetype), sandbox).run()


def _send(sandbox: Sandbox | None, outcome: Outcome, began: float) -> None:
    report = Report(outcome.code, outcome.text, math.ceil(time.time() - began))
    if sandbox and (record := sandbox.entry.record()):
        report = replace(
            report,
            cpu_seconds=record.usage.cpu_seconds,
            memory_mb=record.usage.memory_mb,
            uuid=record.uuid,
            template_hash=record.template_hash,
            image_digest=record.image_digest or "",
        )
    os.write(sys.stdout.fileno(), report.line())


def main(job_id: str, cpus: str, memory_mb: str, disk_kb: str, seconds: str, scratch: str = "") -> int:
    began, sandbox = time.time(), None
    slot = Slot(job_id, int(cpus), int(memory_mb), int(disk_kb) * 1024)
    # Another pool's starter leads to that pool's submit host, which has none of our files.
    os.environ.pop("_CONDOR_CHIRP_CONFIG", None)
    with contextlib.suppress(OSError):
        Path(".chirp.config").unlink()
    # Marks the bundle as in use until this job ends.
    (stamp := Path(sys.prefix, "used", str(int(began + int(seconds)) // 86400))).parent.mkdir(exist_ok=True)
    stamp.touch()
    with contextlib.ExitStack() as stack:
        try:
            # The job's own directory is usually on a shared file system.
            work = tempfile.TemporaryDirectory(
                prefix="vacuum-", dir=scratch or None, ignore_cleanup_errors=True
            )
            sandbox = Sandbox(Path(stack.enter_context(work)))
            outcome = _run(sandbox, slot, began + int(seconds))
        except Exception as error:
            outcome = blame(error)
        _send(sandbox, outcome, began)
        if sandbox:
            sandbox.entry.update(outcome=outcome)
            close(sandbox.entry, outcome)
    return outcome.code_class


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
