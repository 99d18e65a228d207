"""Finish the entry of a machine whose supervisor has ended, in whatever way."""

import contextlib
import os
import select
import signal
import time
from pathlib import Path

from vacuum.machine.runtimes import runtime_class
from vacuum.machine.usage import process_ids
from vacuum.outcome import Outcome
from vacuum.quarantine.entry import Entry


def close(entry: Entry, otherwise: Outcome) -> None:
    """Destroy what is left of the guest. `otherwise` is the outcome if none was recorded."""
    if (record := entry.record()) is None or record.ended:
        return
    kill_writers(entry.path)
    runtime_class(record.machine_model).reap(entry)
    entry.update(
        ended=time.time(),
        outcome=record.outcome or entry.guest_message() or otherwise,
        size_bytes=entry.own_bytes(),
    )


def kill_writers(directory: Path) -> None:
    """Kill this account's processes that have a file there open for writing.

    That finds QEMU, which detaches from its parent, and any process that holds the console.
    """
    for pid in process_ids():
        with contextlib.suppress(OSError):
            if pid != os.getpid() and Path(f"/proc/{pid}").stat().st_uid == os.getuid():
                process = os.pidfd_open(pid)
                try:
                    if _writes_in(pid, directory):
                        signal.pidfd_send_signal(process, signal.SIGKILL)
                        select.select([process], [], [], 10)
                finally:
                    os.close(process)


def _writes_in(pid: int, directory: Path) -> bool:
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if link.readlink().is_relative_to(directory) and link.lstat().st_mode & 0o200:
                return True
    return False
