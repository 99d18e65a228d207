"""An HTCondor startd that joins a pool, runs its jobs, and leaves when idle or near its deadline."""

import os
import re
import shlex
import shutil
import signal
from pathlib import Path

from vacuum.classads import string_expression
from vacuum.glidein import condor
from vacuum.glidein.checks import check_reach
from vacuum.glidein.guest import Event, Failure, Guest
from vacuum.glidein.order import MIDDLEWARE_FAULT
from vacuum.outcome import STOPPED, Outcome

_PLUGINS = ("globus_plugin", "parrot_plugin")
_PING_SECONDS = 60


def work(guest: Guest) -> Outcome:
    order, tally = guest.order, guest.directory / "jobs"
    tally.touch()
    guest.keep_secret("tokens.d/pool", order.secret)
    environment = _configure(guest, tally)
    check_reach(order.address, 9618)
    _check_token(guest, environment)

    # A master would only add seconds to the start, and hide a startd that keeps failing.
    guest.start(condor.program("condor_startd"), "-f", environment=environment)
    event = guest.watch(guest.retirement)
    if guest.has_failed:
        raise guest.death("the startd", guest.directory / "log/StartLog")
    if is_retiring := event is Event.DUE:
        guest.tell(signal.SIGTERM)
        event = guest.watch(guest.end)
    guest.stop(signal.SIGQUIT)
    if event is Event.HOST_STOPS:
        return STOPPED
    jobs = tally.stat().st_size
    if not (jobs or order.cluster):
        return Outcome(300, "No jobs for this glide-in")
    return Outcome(
        200, f"Ran {jobs} job{'s' * (jobs != 1)}, and {'retired' if is_retiring else 'left when idle'}"
    )


def _configure(guest: Guest, tally: Path) -> dict[str, str]:
    order, wrapper = guest.order, guest.directory / "job-wrapper"
    wrapper.write_text(
        f"#!/bin/sh\necho >>{shlex.quote(str(tally))}\n"
        'export PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"\n'
        f'exec {shlex.join(guest.enter)} "$@"\n'
    )
    wrapper.chmod(0o700)
    knobs = {
        "COLLECTOR_HOST": order.address,
        "STARTD_NAME": guest.name,
        "NUM_CPUS": guest.cpus,
        "MEMORY": guest.memory_mb,
        "USER_JOB_WRAPPER": wrapper,
        "GLIDEIN_ToRetire": int(guest.retirement()),
        "GLIDEIN_ToDie": int(guest.end()),
        "STARTD_NOCLAIM_SHUTDOWN": order.idle_seconds or 0,
        # The startd looks at its idle time only when it sends an update.
        "UPDATE_INTERVAL": max(2, min(60, (order.idle_seconds or 300) // 5)),
        "ParrotProxies": string_expression(os.environ.get("PARROT_PROXIES", "")),
        "VACUUM_PLUGINS": ", ".join(filter(None, map(shutil.which, _PLUGINS))),
    }
    if guest.disk_mb:
        knobs["DISK"] = guest.disk_mb * 1024
    return condor.write_config(
        guest.directory, [condor.CONFIG_DIR / "startd.conf"], knobs, order.condor_config
    )


def _check_token(guest: Guest, environment: dict[str, str]) -> None:
    """A startd whose token is refused would only look idle, and that would read as a lack of work."""
    ping = (condor.program("condor_ping"), "-verbose", "-type", "collector", "ADVERTISE_STARTD")
    result = guest.run(*ping, seconds=_PING_SECONDS, environment=environment)
    if re.search(r"Authorized: +TRUE", result.stdout):
        return
    print(result.stdout)
    if "AUTHENTICATE" in result.stdout or "DENIED" in result.stdout:
        raise Failure(400, f"{MIDDLEWARE_FAULT} the collector at {guest.order.address} refuses the token")
    raise Failure(700, f"{MIDDLEWARE_FAULT} no collector answers at {guest.order.address}")
