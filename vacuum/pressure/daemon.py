"""The loop around the cycle: its lock, its config and its sleep."""

import fcntl
import logging
import os
import signal
import time
from pathlib import Path

from msgspec.structs import replace

from vacuum import site
from vacuum.clusters.reconcile import with_clusters
from vacuum.config.load import Config, config_files, load_config
from vacuum.config.pipe_fetch import Pipes
from vacuum.errors import VacuumError
from vacuum.pressure.cycle import Pressure
from vacuum.templates.fetch import TIME_LIMIT_SECONDS

log = logging.getLogger(__name__)


def run_once(config_path: Path | None) -> None:
    """One cycle. Sound types are served even if it then fails for another's sake."""
    config = load_config(config_path, Pipes(site.PRESSURE_DIR / "pipes"))
    pressure = _sole_pressure()
    cluster_faults = set[str]()
    pressure.cycle(with_clusters(config, cluster_faults), patience=2 * TIME_LIMIT_SECONDS)
    config.checked()
    faults = [f"{name}: {state.fault}" for name, state in pressure.state.types.items() if state.fault]
    if faults := faults + sorted(cluster_faults):
        raise VacuumError("; ".join(faults))


def run_forever(config_path: Path | None) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The master passes every reconfig on.
    if not config_files(config_path):
        log.warning("waiting for a config file")
    while not config_files(config_path):
        time.sleep(1)
    pressure, config, reported = _sole_pressure(), None, set[str]()
    pipes = Pipes(site.PRESSURE_DIR / "pipes", patience=1)
    while True:
        began, faults = time.monotonic(), set[str]()
        try:
            config = keep_last_good(load_config(config_path, pipes), config)
            faults |= {str(problem) for problem in config.errors}
        except (VacuumError, OSError) as error:
            faults.add(str(error))
        try:
            if config:
                pressure.cycle(with_clusters(config, faults), patience=1)
        except (VacuumError, OSError) as error:
            faults.add(str(error))
        for fault in sorted(faults - reported):
            log.error("%s", fault)
        reported = faults
        period = config.settings.htcondor_cycle_seconds if config else 1
        time.sleep(max(period - (time.monotonic() - began), period / 2))


def keep_last_good(config: Config, last: Config | None) -> Config:
    """While the config has errors, the types that it spoils carry on as they were."""
    if last is None or not config.errors:
        return config
    # An error in [settings] spoils every type.
    settings = config.settings if config.machinetypes else last.settings
    return replace(config, settings=settings, machinetypes=last.machinetypes | config.machinetypes)


def _sole_pressure() -> Pressure:
    """Two copies would each top the queue up. The kernel drops the lock when this process ends."""
    try:
        lock = os.open(site.PRESSURE_DIR / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise VacuumError("another `vacuum pressure` is running") from None
    except FileNotFoundError:
        raise VacuumError(f"{site.PRESSURE_DIR} is missing; run `vacuum install` first") from None
    return Pressure(site.PRESSURE_DIR)
