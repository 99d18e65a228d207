"""A daemon of the master's on each worker, as the vacuum account: sweep, and probe the runtimes.

Each round is a process of its own, so that one that hangs or fails does not stop the next.
"""

import logging
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from hooks.node_check import CHECK_SECONDS, LAST_CHECK
from vacuum import site
from vacuum.files import write_atomically
from vacuum.log import logging_to

log = logging.getLogger(__name__)


@logging_to(site.LOG_DIR / "sweeper.log")
def main() -> None:
    reconfigured = threading.Event()
    signal.signal(signal.SIGHUP, lambda *_: reconfigured.set())
    threading.Thread(target=_keep_probing, args=(reconfigured,), daemon=True).start()
    while True:
        for line in (_run("vacuum", "quarantine", "sweep") or "").splitlines():
            log.info("%s", line)
        time.sleep(float(sys.argv[1]))


def _keep_probing(reconfigured: threading.Event) -> None:
    while True:
        began = time.monotonic()
        reconfigured.clear()
        try:
            if advertisement := _run("vacuum-node-check"):
                write_atomically(LAST_CHECK, advertisement.encode(), mode=0o644)
        except OSError as error:
            log.error("cannot write %s: %s", LAST_CHECK, error)
        reconfigured.wait(CHECK_SECONDS - (time.monotonic() - began))


def _run(program: str, *arguments: str) -> str | None:
    command = [str(Path(sys.argv[0]).with_name(program)), *arguments]
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=CHECK_SECONDS, cwd="/", check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        log.error("%s", error)
        return None
    if result.returncode:
        log.error("%s failed: %s", program, result.stderr.strip())
    return result.stdout
