"""The job's executable. It keeps the contract with the guest, whatever the runtime.

It runs for days on every slot, so it imports little and sleeps until something can have changed.
"""

import os
import select
import signal
import sys
import time
from pathlib import Path

from vacuum.machine.features import write_features
from vacuum.machine.report import node_fault, report
from vacuum.machine.runtimes import runtime_for
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine
from vacuum.outcome import Outcome, without_message

_STOPPED = Outcome(100, "Stopped at the host's request")


class Supervisor:
    def __init__(self, machine: Machine, sandbox: Sandbox) -> None:
        self._machine, self._type, self._sandbox = machine, machine.machinetype, sandbox
        self._runtime = runtime_for(machine, sandbox)
        self._stop_requests = _stop_requests()
        self._start = time.time()
        self._deadline = self._start + self._type.max_wallclock_seconds
        self._overdue = Outcome(700, "Exceeded max_wallclock_seconds")
        if (shutdown_time := machine.settings.shutdown_time) and shutdown_time < self._deadline:
            self._deadline, self._overdue = shutdown_time, Outcome(100, "Passed shutdown_time")

    def run(self) -> Outcome:
        self._publish(self._deadline)
        try:
            ended = self._runtime.start()
            cause = self._watch(ended)
            # What a guest says while it is being stopped is a symptom, so only an earlier message counts.
            outcome = self._sandbox.guest_message() or cause
            if cause and outcome:
                report(self._sandbox, outcome)  # Now, in case HTCondor does not wait for the guest.
                self._ask_to_stop(ended)
        finally:
            exit_status = self._runtime.destroy()
        return outcome or without_message(time.time() - self._start, exit_status, self._type.fizzle_seconds)

    def _watch(self, ended: int) -> Outcome | None:
        """Wait for the guest to end by itself, or for a cause to stop it."""
        while True:
            due, cause = min(self._limits(), key=lambda limit: limit[0])
            if due <= (now := time.time()):
                return cause
            ready, _, _ = select.select([ended, self._stop_requests], [], [], due - now)
            if ready:
                return _STOPPED if self._stop_requests in ready else None

    def _limits(self) -> list[tuple[float, Outcome]]:
        """When the guest must be stopped, as things stand, and why."""
        limits = [(self._deadline, self._overdue)]
        if self._type.heartbeat_file and self._type.fizzle_seconds:
            settled = self._start + self._type.fizzle_seconds
            if (beat := self._sandbox.output_time(self._type.heartbeat_file)) is None:
                limits.append((settled, Outcome(700, "Heartbeat file not created")))
            elif self._type.heartbeat_seconds:
                stale = max(settled, beat + self._type.heartbeat_seconds)
                limits.append((stale, Outcome(700, "Heartbeat file not updated")))
        return limits

    def _ask_to_stop(self, ended: int) -> None:
        self._publish(min(self._deadline, time.time() + self._type.grace_seconds))
        self._runtime.ask_to_stop()
        select.select([ended], [], [], self._type.grace_seconds)

    def _publish(self, deadline: float) -> None:
        write_features(self._sandbox, self._machine, int(self._start), int(deadline))


def _stop_requests() -> int:
    """A descriptor that becomes readable when this process is asked to end."""
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: os.write(writable, b"."))
    return readable


def _run_job(sandbox: Sandbox) -> Outcome:
    if refusal := sandbox.outcome():
        return refusal
    if (machine := sandbox.machine()) is None:
        # The site's hook keyword has displaced ours.
        from vacuum.machine.prepare import prepare_job

        machine = prepare_job(sandbox)
    return Supervisor(machine, sandbox).run()


def main() -> None:
    sandbox = Sandbox(Path.cwd())
    try:
        outcome = _run_job(sandbox)
    except Exception as error:  # Python's own exit code, 1, would read as a clean stop.
        outcome = node_fault(error)
    report(sandbox, outcome)
    sys.exit(outcome.code_class)
