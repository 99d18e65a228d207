"""What every role needs in the guest: its slot's features, and a middleware process to look after."""

import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from enum import Enum, auto
from pathlib import Path

from vacuum.files import write_atomically
from vacuum.glidein.order import MIDDLEWARE_FAULT, Launch
from vacuum.outcome import STOPPED, Outcome, outcome_of

SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGCHLD}
"""Blocked from the start and then waited for, so that none is missed."""

_FEATURES_SECONDS = 10
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_ERROR = re.compile(r"\b(ERROR|fatal)\b|Exception\b")


class Event(Enum):
    EXITED = auto()
    HOST_STOPS = auto()
    DUE = auto()


class Failure(Exception):
    def __init__(self, code: int, text: str) -> None:
        self.outcome = outcome_of(code, text)


class Guest:
    def __init__(self, launch: Launch) -> None:
        self.order, self.name, self.enter = launch.order, launch.name, launch.enter
        self.directory = Path.cwd()
        self.cpus = self.feature("allocated_cpu")
        self.memory_mb = self.feature("max_rss_bytes") // 2**20
        self.disk_mb = self.feature("scratch_limit_bytes") // 2**20
        self.log = self.directory / "middleware.log"
        self.private = self.subdirectory("private")

    def feature(self, name: str) -> int:
        """0 for one that the site does not give."""
        path = Path(os.environ["JOBFEATURES"], name)
        return int(path.read_text()) if path.exists() else 0

    def end(self) -> float:
        """When the middleware must stop, so that this machine is gone by its deadline, which can move."""
        return min(self._own_end(), self.order.expires or math.inf)

    def retirement(self) -> float:
        """When to take no more work. A cluster's last workers take it to the end, as none will follow."""
        end, seconds = self._own_end(), self.order.retire_seconds
        if seconds >= (life := end - self.feature("jobstart_secs")):  # The site has cut its life short.
            seconds = int(life / 4)
        return end - seconds if end < (self.order.expires or math.inf) else self.end()

    def _own_end(self) -> float:
        return self.feature("shutdowntime_job") - min(60, self.feature("wall_limit_secs") / 5)

    def subdirectory(self, name: str) -> Path:
        (path := self.directory / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        return path

    def keep_secret(self, name: str, content: bytes) -> Path:
        (path := self.private / name).parent.mkdir(mode=0o700, exist_ok=True)
        write_atomically(path, content)
        return path

    def run(
        self, *command: str | Path, seconds: float, environment: Mapping[str, str] = {}
    ) -> subprocess.CompletedProcess[str]:
        """Run a check. One that takes too long has failed."""
        try:
            return subprocess.run(
                command,
                env=os.environ | dict(environment),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=seconds,
                preexec_fn=_unblock,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(command, 1, f"no result after {seconds:g} seconds")

    def start(self, *command: str | Path, environment: Mapping[str, str] = {}) -> None:
        """In a session of its own, so that only this process hears the supervisor's signal."""
        self._command, self._environment = command, environment
        with self.log.open("wb") as log:
            self._child = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *command],
                env=os.environ | dict(environment),
                stdout=log,
                stderr=log,
                start_new_session=True,
                preexec_fn=_unblock,  # noqa: PLW1509
            )

    def watch(self, until: Callable[[], float]) -> Event:
        while self._child.poll() is None:
            if (left := until() - time.time()) <= 0:
                return Event.DUE
            received = signal.sigtimedwait(SIGNALS, min(left, _FEATURES_SECONDS))
            if received and received.si_signo != signal.SIGCHLD:
                return Event.HOST_STOPS
        return Event.EXITED

    @property
    def has_failed(self) -> bool:
        return bool(self._child.returncode)

    def tell(self, number: signal.Signals) -> None:
        self._child.send_signal(number)

    def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        self.tell(number)
        try:
            self._child.wait(max(5, self.feature("grace_secs_job") * 2 / 3))
        except subprocess.TimeoutExpired:
            os.killpg(self._child.pid, signal.SIGKILL)

    def death(self, what: str, *logs: Path) -> Failure:
        """Why the middleware ended by itself. The logs' ends go to the console, which is kept."""
        lines = [line for log in (*logs, self.log) for line in tail(log)]
        print(*lines, sep="\n")
        errors = list(filter(_ERROR.search, lines))
        status = self._child.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        return Failure(700, f"{MIDDLEWARE_FAULT} {what} {how}" + (f": {errors[-1]}" if errors else ""))

    def serve(
        self, what: str, *logs: Path, stop_with: signal.Signals = signal.SIGTERM, is_restarted: bool = False
    ) -> Outcome:
        """Keep a cluster's daemon until the machine's or the cluster's time is up."""
        while (event := self.watch(self.end)) is Event.EXITED:
            if self.has_failed or not is_restarted:
                raise self.death(what, *logs)
            if signal.sigtimedwait(SIGNALS - {signal.SIGCHLD}, 1):
                return STOPPED
            self.start(*self._command, environment=self._environment)
        self.stop(stop_with)
        return Outcome(200, "Served until the end of its lifetime") if event is Event.DUE else STOPPED


def tail(log: Path) -> list[str]:
    try:
        with log.open("rb") as stream:
            stream.seek(max(0, log.stat().st_size - 4000))
            return stream.read().decode(errors="replace").splitlines()
    except OSError:
        return []


def last_line(result: subprocess.CompletedProcess[str]) -> str:
    """The whole output goes to the console."""
    print(text := _COLOUR.sub("", result.stdout).strip())
    return (text.splitlines() or [f"exit status {result.returncode}"])[-1]


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)
