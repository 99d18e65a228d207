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
    inside = f"{directory}/"
    for pid in set(process_ids()) - {os.getpid()}:
        with contextlib.suppress(OSError):
            if _writes_in(pid, inside):
                process = os.pidfd_open(pid)
                try:
                    if _writes_in(pid, inside):  # The id may have gone to another process meanwhile.
                        signal.pidfd_send_signal(process, signal.SIGKILL)
                        select.select([process], [], [], 10)
                finally:
                    os.close(process)


def _writes_in(pid: int, inside: str) -> bool:
    """A node has thousands of processes, and pathlib would take most of the time."""
    if os.stat(f"/proc/{pid}").st_uid != os.getuid():  # noqa: PTH116
        return False
    with os.scandir(f"/proc/{pid}/fd") as links:
        for link in links:
            with contextlib.suppress(FileNotFoundError):
                target = os.readlink(link)  # noqa: PTH115
                if target.startswith(inside) and link.stat(follow_symlinks=False).st_mode & 0o200:
                    return True
    return False
