"""The job's executable. It keeps the contract with the guest, whatever the runtime.

It runs for days on every slot, so it imports little and sleeps until something can have changed.
"""

import contextlib
import itertools
import math
import os
import select
import signal
import sys
import time
from pathlib import Path

from vacuum.classads import string_expression
from vacuum.images import hold
from vacuum.machine.blame import blame
from vacuum.machine.features import write_features, write_tokens
from vacuum.machine.notice import read_notice
from vacuum.machine.report import chirp, report
from vacuum.machine.runtimes import Runtime, runtime_for
from vacuum.machine.sandbox import Sandbox
from vacuum.machine.spec import Machine
from vacuum.machine.usage import Usage
from vacuum.outcome import STOPPED, Outcome, without_message
from vacuum.space import bytes_on_disk, walk
lazy from vacuum.machine.prepare import prepare_job

_LEAST_OUTPUT_LIMIT = 10**9
_CYCLES_BETWEEN_CONTACTS = 6


class Supervisor:
    def __init__(self, machine: Machine, sandbox: Sandbox, runtime: Runtime | None = None) -> None:
        self._machine, self._type, self._sandbox = machine, machine.machinetype, sandbox
        self._runtime = runtime or runtime_for(machine, sandbox)
        self._stop_requests = _stop_requests()
        self._start = time.time()
        self._shutdown_time = machine.settings.shutdown_time
        self._usage = Usage()
        self._contacted = self._start

    def run(self) -> Outcome:
        self._sandbox.entry.occupy()
        self._sandbox.entry.update(started=self._start)
        if image := self._sandbox.image():
            hold(image)
        self._publish(self._deadline()[0])
        try:
            ended = self._runtime.start()
            self._introduce()
            cause = self._watch(ended)
            # What a guest says while it is being stopped is a symptom, so only an earlier message counts.
            outcome = cause and (self._sandbox.guest_message() or cause)
            if outcome:
                self._report_usage()
                report(self._sandbox, outcome)  # Now, in case HTCondor does not wait for the guest.
                self._ask_to_stop(ended)
            self._usage |= self._runtime.usage()
        finally:
            seconds = time.time() - self._start
            exit_status = self._runtime.destroy()
        self._report_usage()
        return (
            outcome
            or self._runtime.verdict()
            or self._sandbox.guest_message()
            or without_message(seconds, exit_status, self._type.fizzle_seconds)
        )

    @property
    def usage(self) -> Usage:
        return self._usage

    def _watch(self, ended: int) -> Outcome | None:
        """Wait for the guest to end by itself, or for a cause to stop it."""
        contact_seconds = min(60, _CYCLES_BETWEEN_CONTACTS * self._machine.settings.htcondor_cycle_seconds)
        while True:
            due, cause = min(self._limits(), key=lambda limit: limit[0])
            if due <= (now := time.time()):
                return cause
            pause = min(
                max(1, (now - self._start) * self._runtime.usage_interval), contact_seconds, due - now
            )
            if ready := select.select([ended, self._stop_requests], [], [], pause)[0]:
                return STOPPED if self._stop_requests in ready else None
            if time.time() - self._contacted < contact_seconds:
                self._usage |= self._runtime.usage()
                continue
            self._contact_submit_host()
            if flood := self._flood():
                return flood

    def _contact_submit_host(self) -> None:
        self._contacted = time.time()
        self._report_usage()
        if notice := read_notice():
            with contextlib.suppress(OSError):  # A full disk is no reason to stop a guest that carries on.
                write_tokens(self._sandbox, notice.tokens)
                if notice.shutdown_time != self._shutdown_time:
                    self._shutdown_time = notice.shutdown_time
                    self._publish(self._deadline()[0])

    def _introduce(self) -> None:
        if record := self._sandbox.entry.record():
            facts = {
                "ChirpMachineUUID": record.uuid,
                "ChirpTemplateHash": record.template_hash,
                "ChirpImageDigest": record.image_digest,
            }
            chirp({name: string_expression(text) for name, text in facts.items() if text})

    def _report_usage(self) -> None:
        self._usage |= self._runtime.usage()
        self._sandbox.entry.update(usage=self._usage)
        cpu_seconds, memory_mb = f"{self._usage.cpu_seconds:.2f}", str(math.ceil(self._usage.memory_mb))
        chirp({"ChirpGuestCpuSeconds": cpu_seconds, "ChirpGuestMemoryMB": memory_mb})

    def _flood(self) -> Outcome | None:
        """The console and the outputs are outside the job's directory, where HTCondor does not count them."""
        limit = max(_LEAST_OUTPUT_LIMIT, self._machine.slot.disk_bytes or 0)
        sizes = (bytes_on_disk(status) for _, status in walk(self._sandbox.joboutputs))
        console = bytes_on_disk(self._sandbox.console.stat())
        if any(total > limit for total in itertools.accumulate(sizes, initial=console)):
            return Outcome(600, f"Console and outputs exceed {limit:,} bytes")
        return None

    def _deadline(self) -> tuple[float, Outcome]:
        lifetime = self._start + self._type.max_wallclock_seconds
        if self._shutdown_time and self._shutdown_time < lifetime:
            return self._shutdown_time, Outcome(100, "Passed shutdown_time")
        return lifetime, Outcome(700, "Exceeded max_wallclock_seconds")

    def _limits(self) -> list[tuple[float, Outcome]]:
        """When the guest must be stopped, as things stand, and why."""
        limits = [self._deadline()]
        if self._type.heartbeat_file and self._type.fizzle_seconds:
            settled = self._start + self._type.fizzle_seconds
            if (beat := self._sandbox.output_time(self._type.heartbeat_file)) is None:
                limits.append((settled, Outcome(700, "Heartbeat file not created")))
            elif self._type.heartbeat_seconds:
                stale = max(settled, beat + self._type.heartbeat_seconds)
                limits.append((stale, Outcome(700, "Heartbeat file not updated")))
        return limits

    def _ask_to_stop(self, ended: int) -> None:
        self._publish(min(self._deadline()[0], time.time() + self._type.grace_seconds))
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
        machine = prepare_job(sandbox)
    return Supervisor(machine, sandbox).run()


def main() -> None:
    sandbox = Sandbox(Path.cwd())
    try:
        outcome = _run_job(sandbox)
    except Exception as error:  # Python's own exit code, 1, would read as a clean stop.
        outcome = blame(error)
    report(sandbox, outcome)
    sys.exit(outcome.code_class)
