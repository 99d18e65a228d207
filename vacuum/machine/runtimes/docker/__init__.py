"""Vac's `docker` model, on Docker's or Podman's socket."""

import contextlib
import os
import re
import threading
import time
from typing import override

import msgspec

from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError, blame
from vacuum.machine.runtimes import Runtime
from vacuum.machine.runtimes.docker.wire import call, require_socket
from vacuum.machine.usage import ProcessTree, Usage
from vacuum.outcome import Outcome
from vacuum.quarantine.entry import Entry
lazy from vacuum.machine.runtimes.docker.create import create as create_containers
lazy from vacuum.machine.runtimes.docker.helper import probe
lazy from vacuum.machine.runtimes.docker.remove import remove as remove_containers

_ENGINE_PATIENCE_SECONDS = 60


class _State(msgspec.Struct, rename="pascal"):
    running: bool
    pid: int
    exit_code: int
    oom_killed: bool = msgspec.field(name="OOMKilled")


class _Container(msgspec.Struct, rename="pascal"):
    state: _State


class DockerRuntime(Runtime):
    usage_interval = 0.01  # A container's counters vanish with it, so the last interval is never counted.
    _tree: ProcessTree | None = None
    _final: _State | None = None

    @classmethod
    @override
    def probe(cls) -> None:
        require_socket()
        probe()

    @override
    def prepare(self) -> None:
        create_containers(self.machine, self.sandbox, self.environment())

    @override
    def start(self) -> int:
        call("POST", self._path("start"))
        if pid := self._state().pid:
            self._tree = ProcessTree(pid)
        ended, writable = os.pipe()
        threading.Thread(target=self._wait, args=(writable,), daemon=True).start()
        return ended

    @override
    def ask_to_stop(self) -> None:
        self._signal("TERM")

    @override
    def destroy(self) -> int:
        self._signal("KILL")
        self._tree = None
        try:
            call("POST", self._path("wait"))
            self._final = self._state()
            return self._final.exit_code
        finally:
            self.reap(self.sandbox.entry)

    @override
    def verdict(self) -> Outcome | None:
        """These would otherwise read as a guest that found no work."""
        if not (self._final and self._final.exit_code) or self.sandbox.guest_message():
            return None
        if self._final.oom_killed:
            return blame(ExperimentError(f"the container ran out of its {self.machine.slot.memory_mb} MiB"))
        # This is what Docker's and Podman's first process say.
        if re.search(r"tini .* exec .* failed|failed to exec pid1", self.sandbox.console_start()):
            command = self.machine.machinetype.container_command
            return blame(ExperimentError(f"{command}, or its interpreter, cannot be run in this image"))
        return None

    @override
    def usage(self) -> Usage:
        """A rootless engine may have no cgroup to ask, and a node may hide other accounts' processes."""
        if not self._tree:
            return Usage()
        usage = self._tree.usage()
        with contextlib.suppress(VacuumError, msgspec.DecodeError, KeyError, TypeError):
            stats = msgspec.json.decode(call("GET", self._path("stats?stream=false&one-shot=true"), 5))
            usage |= Usage(cpu_seconds=stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9)
            memory = stats["memory_stats"]["stats"]
            usage |= Usage(memory_mb=(memory.get("anon") or memory["total_rss"]) / 2**20)
        return usage

    @classmethod
    @override
    def reap(cls, entry: Entry) -> None:
        remove_containers(entry)

    def _wait(self, writable: int) -> None:
        """With live restore, a container outlives a restart of its engine."""
        seen = time.monotonic()
        while time.monotonic() - seen < _ENGINE_PATIENCE_SECONDS:
            with contextlib.suppress(VacuumError):
                if not self._state().running:
                    break
                try:
                    call("POST", self._path("wait"), timeout=None)
                finally:
                    seen = time.monotonic()
                continue
            time.sleep(1)
        os.close(writable)

    def _state(self) -> _State:
        return msgspec.json.decode(call("GET", self._path("json")), type=_Container).state

    def _signal(self, name: str) -> None:
        with contextlib.suppress(VacuumError):  # It has ended already.
            call("POST", self._path(f"kill?signal={name}"))

    def _path(self, action: str) -> str:
        return f"/containers/vacuum-{self.machine.uuid}/{action}"
