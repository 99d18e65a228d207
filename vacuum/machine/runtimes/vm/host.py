"""The process that runs one VM, with libvirt's embedded driver and the guest's web server.

It lives in private namespaces. When it or the supervisor ends, so does QEMU, although that detaches.
"""

import contextlib
import os
import queue
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import libvirt
import msgspec

from vacuum.errors import VacuumError
from vacuum.machine.blame import ExperimentError, blame
from vacuum.machine.guest.metadata import metadata_pages
from vacuum.machine.guest.server import GuestServer
from vacuum.machine.runtimes.vm import network
from vacuum.machine.runtimes.vm.domain import domain_xml
from vacuum.machine.runtimes.vm.plan import Plan
from vacuum.machine.runtimes.vm.qemu import emulator

_ROOT = Path("/run/libvirt")
_PRESS_AGAIN_SECONDS = 5
_CAUSE_SECONDS = 3

type _Event = str | Exception


class Host:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._saved = Path(plan.saved_state) if plan.saved_state else None
        self._events: queue.SimpleQueue[_Event] = queue.SimpleQueue()
        signal.signal(signal.SIGTERM, lambda *_: self._events.put("stop"))

    def run(self) -> None:
        self._serve()
        network.start_network(self._plan)
        xml = domain_xml(self._plan, emulator())
        connection = self._connect()
        if self._saved and self._saved.exists():
            connection.restoreFlags(str(self._saved), xml, libvirt.VIR_DOMAIN_SAVE_PAUSED)
            self._saved.unlink()  # The disks move on from here, so it must never be used again.
            domain = connection.lookupByUUIDString(self._plan.identity.uuid)
            domain.resume()
        else:
            domain = connection.createXML(xml)
        self._watch(domain)

    def _watch(self, domain: libvirt.virDomain) -> None:
        limit, began = self._plan.boot_seconds, time.monotonic()
        has_booted = is_stopping = False
        while True:
            until_limit = None if has_booted else max(0, began + limit - time.monotonic())
            try:
                event = self._events.get(timeout=_PRESS_AGAIN_SECONDS if is_stopping else until_limit)
            except queue.Empty:
                event = "stop" if is_stopping else "late"
            has_booted = has_booted or self._shows_life()
            match event:
                case Exception():
                    raise event
                case "late" if not has_booted:
                    raise ExperimentError(f"the guest never booted: no sign of life in {limit} seconds")
                case "ended" if not (has_booted or is_stopping):
                    raise ExperimentError("the guest never booted: it ended with no sign of life")
                case "ended":
                    return
                case "paused" if domain.state()[0] == libvirt.VIR_DOMAIN_PAUSED:
                    raise VacuumError("QEMU has halted the guest, as it does when KVM fails")
                case "stop" if self._saved:
                    domain.save(str(draft := self._saved.with_suffix(".draft")))
                    draft.replace(self._saved)
                    return
                case "stop":
                    is_stopping = True  # A guest that is still booting misses the power button.
                    with contextlib.suppress(libvirt.libvirtError):  # It has just ended.
                        domain.shutdownFlags(libvirt.VIR_DOMAIN_SHUTDOWN_ACPI_POWER_BTN)

    def _shows_life(self) -> bool:
        sign = self._plan.sign_of_life
        return Path(sign).stat().st_size > 0 if sign else network.is_used()

    def _serve(self) -> None:
        directories = {name: Path(path) for name, path in self._plan.directories.items()}
        server = GuestServer(
            ("0.0.0.0", 80), metadata_pages(self._plan.identity), directories, self._events.put
        )
        threading.Thread(target=server.serve_forever, args=(3600,), daemon=True).start()

    def _connect(self) -> libvirt.virConnect:
        connection = _open_driver(self._plan.capabilities)
        connection.domainEventRegisterAny(None, libvirt.VIR_DOMAIN_EVENT_ID_LIFECYCLE, self._changed, None)
        connection.domainEventRegisterAny(
            None, libvirt.VIR_DOMAIN_EVENT_ID_IO_ERROR_REASON, self._stalled, None
        )
        return connection

    def _changed(self, _connection: object, _domain: object, event: int, detail: int, _: object) -> None:
        match event, detail:
            case libvirt.VIR_DOMAIN_EVENT_STOPPED, libvirt.VIR_DOMAIN_EVENT_STOPPED_FAILED:
                self._events.put(VacuumError("QEMU crashed or was killed"))
            case libvirt.VIR_DOMAIN_EVENT_STOPPED, libvirt.VIR_DOMAIN_EVENT_STOPPED_CRASHED:
                self._events.put(ExperimentError("the guest's kernel panicked"))
            case libvirt.VIR_DOMAIN_EVENT_STOPPED, _:
                self._events.put("ended")
            case libvirt.VIR_DOMAIN_EVENT_SUSPENDED, libvirt.VIR_DOMAIN_EVENT_SUSPENDED_PAUSED:
                # A panic pauses the guest too, and libvirt reports the pause first.
                threading.Timer(_CAUSE_SECONDS, self._events.put, ["paused"]).start()

    def _stalled(
        self,
        _connection: object,
        _domain: object,
        _path: str,
        _alias: str,
        action: int,
        reason: str,
        _: object,
    ) -> None:
        if action == libvirt.VIR_DOMAIN_EVENT_IO_ERROR_PAUSE:
            cause = "no space is left for it" if reason == "enospc" else "input/output error"
            self._events.put(VacuumError(f"cannot write the guest's disk: {cause}"))


def _open_driver(cache: str | None) -> libvirt.virConnect:
    (_ROOT / "etc").mkdir(parents=True)
    (_ROOT / "etc/qemu.conf").write_text('max_core = 0\nstdio_handler = "file"\n')
    if cache:
        (own := _ROOT / "cache/qemu/capabilities").parent.mkdir(parents=True)
        if os.access(cache, os.W_OK):
            own.symlink_to(cache)
        else:
            with contextlib.suppress(OSError):
                shutil.copytree(cache, own)
    os.environ["PATH"] = ""  # libvirt would try out every QEMU that it finds there.
    libvirt.registerErrorHandler(lambda *_: None, None)
    libvirt.virEventRegisterDefaultImpl()
    threading.Thread(target=_run_event_loop, daemon=True).start()
    return libvirt.open(f"qemu:///embed?root={_ROOT}")


def _run_event_loop() -> None:
    while True:
        libvirt.virEventRunDefaultImpl()


def main() -> None:
    if not sys.argv[1:]:  # The node check asks only whether the driver loads.
        _open_driver(None)
        os._exit(0)
    plan = msgspec.msgpack.decode(Path(sys.argv[1]).read_bytes(), type=Plan)
    try:
        Host(plan).run()
    except Exception as error:
        if isinstance(error, libvirt.libvirtError):
            error = VacuumError(f"libvirt: {error}")
        with Path(plan.verdict).open("r+b") as verdict:  # Its room is set aside, in case the disk is full.
            verdict.write(msgspec.json.encode(blame(error)))
    os._exit(0)  # libvirt's threads can crash the interpreter's shutdown.


if __name__ == "__main__":
    main()
