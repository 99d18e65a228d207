"""Accounting under condor_master: a run at every interval, and whenever the config changes."""

import logging
import signal
import time
from pathlib import Path

from vacuum.accounting.jobs import Policy
from vacuum.accounting.run import Places, Run, load_policy
from vacuum.errors import VacuumError

_POLL_SECONDS = 60

log = logging.getLogger(__name__)


def run_forever(places: Places, config_path: Path | None) -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP})  # The master passes every reconfig on.
    last_policy: Policy | None = None
    last_fault, due = "", 0.0
    while True:
        try:
            policy = load_policy(config_path)
            if policy != last_policy or time.monotonic() >= due:
                last_policy, due = policy, time.monotonic() + policy.settings.apel_interval_seconds
                _run_once(places, policy)
            last_fault, pause = "", min(_POLL_SECONDS, max(1, due - time.monotonic()))
        except (VacuumError, OSError) as error:
            pause = _POLL_SECONDS
            if str(error) != last_fault:
                log.error("%s", last_fault := str(error))
        signal.sigtimedwait({signal.SIGHUP}, pause)


def _run_once(places: Places, policy: Policy) -> None:
    report = Run(places, policy).account(unattended=True)
    if report.new_jobs or report.messages:
        log.info(
            "%d new jobs; published %d in %d messages",
            report.new_jobs,
            report.published_jobs,
            report.messages,
        )
    for warning in report.warnings:
        log.warning("%s", warning)
    for fault in report.faults:
        log.error("%s", fault)
